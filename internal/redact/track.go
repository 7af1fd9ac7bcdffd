package redact

// A magnetic stripe holds a card's number, and after it the expiry date and the values that prove
// that the card is present. All of that is masked, except the number's last four digits. The layout
// shows that it is a card, so the number may be of any issuer.

// track1 masks B4111111111111111^NAME^2912101…, whose first "^" is at s[caret].
func (sc *scanner) track1(caret int) {
	s := sc.text
	start, count := caret, 0
	for ; start > caret-24 && (digit[at(s, start-1)] || at(s, start-1) == ' '); start-- {
		if digit[s[start-1]] {
			count++
		}
	}
	// A form that does not escape the leading "%B" loses the first digit to it.
	if count < 11 {
		return
	}
	rest := s[:min(len(s), caret+112)]
	data := indexFrom(rest, caret+1, "^") + 1
	whole := data > caret+1 && data <= min(caret+40, len(rest)) && digit.skip(rest, data) >= data+4
	if !whole && at(s, start-1)|0x20 != 'b' {
		return
	}
	sc.cardNumber(blank.skip(s, start), blank.skipBack(s, caret))
	if !whole {
		return
	}
	end := keyChar.skip(rest, data)
	if at(s, end) != '?' {
		end = alnum.skip(s, data)
	}
	sc.add(data, end)
}

// track2 masks 4111111111111111=2912101… in the word s[start:end]. A chip writes the "=" as "D",
// and may put other hex before the number.
func (sc *scanner) track2(start, end int) {
	s := sc.text
	for i := start; i < end; i++ {
		from := i
		i = digit.skip(s, i)
		separator := at(s, i)
		if i-from < 12 || separator != '=' && separator|0x20 != 'd' {
			continue
		}
		number, data := s[from:i], s[i+1:digit.skip(s, i+1)]
		dated := len(data) >= 4 && "01" <= data[2:4] && data[2:4] <= "12"
		framed := separator == '=' && at(s, from-1) == ';' && len(data) >= 4
		alone := from == start && len(number) <= 19 && luhn([]byte(number))
		if framed || dated && (alone || len(data) >= 7 && endsInCard(number)) {
			sc.cardNumber(from, i)
			sc.add(i+1, i+1+len(data))
		}
	}
}

func endsInCard(number string) bool {
	for length := 13; length <= min(19, len(number)); length++ {
		if isCard([]byte(number[len(number)-length:])) {
			return true
		}
	}
	return false
}
