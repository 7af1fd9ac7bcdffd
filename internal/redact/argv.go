package redact

// maskArguments masks the passwords in arrays that are a command's arguments, and returns them.
// The program may be named by a field beside the array, as in {"command": "mysql", "args": ["-pX"]}.
func (t *tree) maskArguments() (passwords []string) {
	if !t.hasCommand() {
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

func (t *tree) hasCommand() bool {
	for i := range t.nodes {
		if n := &t.nodes[i]; n.name == "" && n.kind == stringKind && mayBeCommand(n.text) {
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
