package redact

import "strings"

// betweenArguments is what stands between the arguments of a command, in a shell or in a list in source code.
var betweenArguments = newCharset(" \t\r\n\\\"'`,;&|()[]")

// mayBeCommand reports whether a word shows that its line may be a command with a password.
func mayBeCommand(word string) bool {
	switch word {
	case "sqlplus", "sqlldr", "expdp", "impdp", "rman", "chpasswd", "configure", "mysqladmin", "redis-cli", "rabbitmqctl", "ConvertTo-SecureString":
		return true // these need no flag
	}
	return isFlag(word) && (letter[word[1]] || word[1] == '-' && letter[at(word, 2)])
}

// commandLine masks the passwords in the commands on the line of s[i]. Quotes do not group the
// arguments, since a command is often itself in quotes. They only mark where a password ends.
func (sc *scanner) commandLine(i int) {
	s := sc.text
	for i > sc.commandEnd && !endsCommand(s, i) {
		i--
	}
	line := shellLine{command: newCommand()}
	if s[i] == '\n' {
		i++
	}
	for i < len(s) && !endsCommand(s, i) {
		switch c := s[i]; {
		case betweenArguments[c], c == '-' && blank[at(s, i+1)]:
			line.punctuation(c)
			i++
		case c == '<' && at(s, qualifiedChar.skip(s, min(i+2, len(s)))) == '>': // a tag, as in <arg>-p</arg>
			i = qualifiedChar.skip(s, i+2) + 1
		default:
			i = max(i+1, line.argument(sc, i))
		}
	}
	sc.commandEnd = i
}

// endsCommand reports whether s[i] is a line break after which a command does not go on. It goes on
// after a backslash, and in the next item of a list in YAML.
func endsCommand(s string, i int) bool {
	return s[i] == '\n' && at(s, i-1) != '\\' && !strings.HasPrefix(s[blank.skip(s, i+1):], "- ")
}

// A shellLine follows the commands on one line.
type shellLine struct {
	command
	// open is the quote that has opened since the program's name, or 0. A semicolon in it ends no command.
	open byte
	// echoing is set within an echo, and echoed is what the last echo wrote.
	echoing bool
	echoed  span
}

func (l *shellLine) punctuation(c byte) {
	switch {
	case quote[c]:
		l.noteQuote(c)
	case l.open == 0 && (c == ';' || c == '&' || c == '|'):
		l.command, l.echoing = newCommand(), false
		if c != '|' {
			l.echoed = span{}
		}
	}
}

func (l *shellLine) noteQuote(c byte) {
	switch l.open {
	case 0:
		l.open = c
	case c:
		l.open = 0
	}
}

// argument reads the argument at s[start], and returns where it ends.
func (l *shellLine) argument(sc *scanner, start int) (end int) {
	s := sc.text
	end = bareValueEnd(s, start)
	arg, previous, program := s[start:end], l.previous, l.program
	found := l.next(arg)
	if l.program != program {
		l.open = 0
	}
	if found.start == found.end && takesSecret(previous) && !isFlag(arg) && !isElsewhere(arg) {
		found = span{0, len(arg)}
	}
	switch {
	case found.start < found.end:
		password := quotedExtent(s, span{start, end}, found)
		sc.conceal(password)
		if quote[at(s, password.start-1)] && password.start > start {
			return min(password.end+1, len(s)) // both quotes are within the argument
		}
		return max(end, password.end)
	case l.echoing && !isFlag(arg) && at(arg, 0) != '$':
		l.echoed = span{start, end}
	case arg == "chpasswd":
		sc.add(min(indexFrom(s[:l.echoed.end], l.echoed.start, ":")+1, l.echoed.end), l.echoed.end)
		l.echoed = span{} // or each further chpasswd would search it again
	case oneOf(arg, "--password-stdin", "--stdin", "--with-token") && previous != "hash-object", arg == "-S" && previous == "sudo":
		sc.add(l.echoed.start, l.echoed.end)
	}
	l.echoing = l.echoing || oneOf(arg, "echo", "printf")
	return end
}

// quotedExtent returns where a password lies in s, given the part of an argument at which it was
// found. If it is in quotes, it may reach past the argument's first space.
func quotedExtent(s string, arg, part span) span {
	from, to := arg.start+part.start, arg.start+part.end
	switch {
	case to < arg.end:
		return span{from, to}
	case quote[s[from]]:
		return valueAt(s, from)
	case quote[at(s, arg.start-1)]:
		return span{from, closingQuote(s, from, s[arg.start-1])}
	}
	return span{from, to}
}

// takesSecret reports whether a flag's name says that a secret follows it.
func takesSecret(flag string) bool {
	return isFlag(flag) && wordChar.skip(flag, 0) == len(flag) && !strings.HasPrefix(flag, "--no-") && IsSecretName(flag)
}

// isElsewhere reports whether an argument only says where a password is, as OpenSSL's and Docker's may.
func isElsewhere(arg string) bool {
	return strings.HasPrefix(arg, "env:") || strings.HasPrefix(arg, "file:") || strings.HasPrefix(arg, "id=")
}
