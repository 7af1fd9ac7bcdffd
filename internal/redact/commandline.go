package redact

import "strings"

// betweenArguments is what stands between the arguments of a command, in a shell or in a list in source code.
var betweenArguments = newCharset(" \t\r\n\\\"'`,;&|()[]")

// mayBeCommand reports whether a word shows that its line may be a command with a password.
func mayBeCommand(word string) bool {
	return isFlag(word) && (letter[word[1]] || word[1] == '-' && letter[at(word, 2)]) ||
		oneOf(word, "sqlplus", "sqlldr", "expdp", "impdp", "rman", "chpasswd", "configure", "mysqladmin")
}

// commandLine masks the passwords in the commands on the line of s[i]. Quotes do not group the
// arguments, since a command is often itself in quotes. They only mark where a password ends.
func (sc *scanner) commandLine(i int) {
	s := sc.text
	i = sc.commandEnd + strings.LastIndexByte(s[sc.commandEnd:i], '\n') + 1
	for i > sc.commandEnd+1 && s[i-2] == '\\' {
		i = sc.commandEnd + strings.LastIndexByte(s[sc.commandEnd:i-1], '\n') + 1
	}
	line := shellLine{command: newCommand()}
	for i < len(s) && (s[i] != '\n' || at(s, i-1) == '\\') {
		if betweenArguments[s[i]] {
			line.punctuation(s[i])
			i++
			continue
		}
		i = max(i+1, line.argument(sc, i))
	}
	sc.commandEnd = i
}

// A shellLine follows the commands on one line.
type shellLine struct {
	command
	// quoted is set inside quotes that opened after the program's name. A semicolon there ends no command.
	quoted bool
	// echoing is set within an echo, and echoed is what the last echo wrote.
	echoing bool
	echoed  span
}

func (l *shellLine) punctuation(c byte) {
	switch {
	case quote[c]:
		l.quoted = !l.quoted
	case !l.quoted && (c == ';' || c == '&' || c == '|'):
		l.command, l.echoing = newCommand(), false
		if c != '|' {
			l.echoed = span{}
		}
	}
}

// argument reads the argument at s[start], and returns where it ends.
func (l *shellLine) argument(sc *scanner, start int) (end int) {
	s := sc.text
	end = bareValueEnd(s, start)
	arg, previous, program := s[start:end], l.previous, l.program
	found := l.next(arg)
	if l.program != program {
		l.quoted = false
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

// isElsewhere reports whether an argument only says where a password is, as OpenSSL's may.
func isElsewhere(arg string) bool {
	return strings.HasPrefix(arg, "env:") || strings.HasPrefix(arg, "file:")
}

// maskArguments masks the passwords in arrays that are a command's arguments, and returns them.
// The program may be named by a field beside the array, as in {"command": "mysql", "args": ["-pX"]}.
func (t *tree) maskArguments() (passwords []string) {
	if !t.hasFlag() {
		return nil
	}
	if t.nodes[0].kind == arrayKind {
		passwords = t.maskArray(0, newCommand(), passwords)
	}
	for parent := range t.nodes {
		beside, end := newCommand(), t.nodes[parent].end
		for c := parent + 1; c < end; c = t.nodes[c].end {
			if n := &t.nodes[c]; n.kind == stringKind && oneOf(n.name, "command", "cmd", "program", "executable", "binary") {
				beside.next(n.text)
			}
		}
		for c := parent + 1; c < end; c = t.nodes[c].end {
			if t.nodes[c].kind == arrayKind {
				passwords = t.maskArray(c, beside, passwords)
			}
		}
	}
	return passwords
}

func (t *tree) hasFlag() bool {
	for i := range t.nodes {
		if n := &t.nodes[i]; n.name == "" && n.kind == stringKind && isFlag(n.text) {
			return true
		}
	}
	return false
}

func (t *tree) maskArray(array int, cmd command, passwords []string) []string {
	for c := array + 1; c < t.nodes[array].end; c = t.nodes[c].end {
		n := &t.nodes[c]
		if n.kind > numberKind {
			continue
		}
		found := cmd.next(n.text)
		// In free text an assignment ends at a space. In an argument it does not.
		if k := wordChar.skip(n.text, 0); at(n.text, k) == '=' && blank.anyIn(n.text) && !isShellFlag(t.nodes[c-1].text) && IsSecretName(n.text[:k]) {
			found = span{k + 1, len(n.text)}
		}
		if found.start < found.end {
			passwords = append(passwords, n.text[found.start:found.end])
			n.kind, n.text = stringKind, n.text[:found.start]+mask+n.text[found.end:]
		}
	}
	return passwords
}

// isShellFlag reports whether a whole command line follows arg, as it does -c and -lc.
func isShellFlag(arg string) bool { return shortFlag(arg) == 'c' }
