package redact

import "strings"

// A program is a command whose short flags are known. A flag such as -p means a password to one
// program, and a port or "parents" to the next.
type program struct {
	// password and login hold the letters of the flags that take a password, and a user with a password.
	password, login string
	joined          bool // the password counts only if it is joined to its flag, as in mysql -pX
	wraps           bool // another command follows the password
	slash           bool // an argument is user/password@database
	named           bool // an argument follows its own name, as in "aws configure set NAME VALUE"
	// names is set if its arguments are names, so that none of them is a program that it runs.
	names bool
}

var programs = func() map[string]*program {
	m := map[string]*program{}
	for names, p := range map[string]*program{
		`mysql mysqldump mysqlimport mysqlcheck mysqlshow mysqlpump mysqlsh mysqlbinlog mariadb mariadb-dump
			7z 7za rar unrar`: {password: "p", joined: true},
		`mysqladmin mariadb-admin`: {password: "p", joined: true, named: true},
		`sshpass`:                  {password: "p", wraps: true},
		`login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell beeline useradd usermod`: {password: "p"},
		`sqlcmd bcp osql isql zip unzip ipmitool mosquitto_pub mosquitto_sub`:                                           {password: "P"},
		`redis-cli valkey-cli`:                                {password: "a"},
		`ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami`: {password: "w"},
		`openssl`:                         {password: "k"},
		`curl`:                            {login: "uU"},
		`lftp`:                            {login: "u"},
		`http https xh`:                   {login: "a"},
		`smbclient rpcclient`:             {login: "U"},
		`sqlplus sqlldr expdp impdp rman`: {slash: true},
		`aws`:                             {named: true},
		`grep rg systemctl journalctl pytest git gh ps`: {names: true},
		// These take no password, and end the reach of the program before them.
		`date docker docker-compose podman nerdctl kubectl mkdir ssh scp psql cp rsync`: {},
	} {
		for name := range strings.FieldsSeq(names) {
			m[name] = p
		}
	}
	return m
}()

// anyProgram stands for a program that is not known. Many take curl's -u.
var anyProgram = &program{login: "u"}

// passwordAfter says which of the arguments after a word is a password, counting from 1.
var passwordAfter = map[string]int{"AUTH": 1, "ConvertTo-SecureString": 1, "add_user": 2, "change_password": 2}

// A command reads a command's arguments in order, from a line of text or from an array.
type command struct {
	program  *program
	previous string
	// untilPassword counts the arguments up to a password that has no flag.
	untilPassword int
}

func newCommand() command { return command{program: anyProgram} }

// next takes an argument, and returns the part of it that is a password. That is empty if there is none.
func (c *command) next(arg string) span {
	previous, found := c.previous, c.passwordIn(arg)
	c.previous = arg
	if found.start < found.end {
		c.previous = ""
		if c.program.wraps {
			c.program = anyProgram
		}
		return found
	}
	// A host or a container may be called "mongo" too.
	isValue := isFlag(previous) && c.program != anyProgram && c.program.password+c.program.login != "" && !c.program.wraps
	if p := programs[programName(arg)]; p != nil && !isValue && !c.program.names && previous != "--name" {
		c.program = p
	}
	if count := passwordAfter[arg]; count > 0 {
		c.untilPassword = count
	}
	if programName(previous) == "htpasswd" && isFlag(arg) && strings.Contains(arg, "b") {
		c.untilPassword = 3 - strings.Count(arg, "n") // with -n there is no file
	}
	return span{}
}

func (c *command) passwordIn(arg string) span {
	p, whole := c.program, span{0, len(arg)}
	if isFlag(arg) && (!p.wraps || c.previous != "-p") {
		return p.joinedTo(arg)
	}
	if c.untilPassword > 0 {
		c.untilPassword--
		if c.untilPassword == 0 {
			return whole
		}
	}
	switch flag := shortFlag(c.previous); {
	case strings.HasPrefix(arg, "pass:") && strings.HasPrefix(c.previous, "-pass"): // OpenSSL
		return span{len("pass:"), len(arg)}
	case p.login != "" && (strings.IndexByte(p.login, flag) >= 0 || isLoginFlag(c.previous)):
		return p.passwordOfLogin(arg, 0)
	case !p.joined && len(c.previous) == 2 && strings.IndexByte(p.password, flag) >= 0 && !isPortMapping(arg):
		return whole
	case p.named && wordChar.skip(c.previous, 0) == len(c.previous) && !isFlag(c.previous) && isPasswordSetting(c.previous):
		return whole
	case p.slash && letter[at(arg, 0)] && strings.Contains(arg, "/"):
		from := strings.IndexByte(arg, '/') + 1
		return span{from, indexFrom(arg, from, "@")}
	}
	return span{}
}

// joinedTo returns the password in a flag that has its value joined to it.
func (p *program) joinedTo(flag string) span {
	name, _, assigned := strings.Cut(flag, "=")
	switch {
	case p.login != "" && assigned && isLoginFlag(name):
		return p.passwordOfLogin(flag, len(name)+1)
	case strings.IndexByte(p.login, flag[1]) >= 0:
		return p.passwordOfLogin(flag, 2)
	case strings.IndexByte(p.password, flag[1]) >= 0 && !isPortMapping(flag[2:]) && (p.joined || p.wraps || !isWord(flag[2:])):
		return span{2, len(flag)}
	}
	return span{}
}

// passwordOfLogin returns the password of the user:password that starts at arg[from]. If that is
// empty, the user is a key, and is returned.
func (p *program) passwordOfLogin(arg string, from int) span {
	separators := ":%," // the last two are Samba's and lftp's
	if p == anyProgram || strings.Contains(arg[from:], ":") {
		separators = ":"
	}
	switch k := strings.IndexAny(arg[from:], separators); {
	case k < 0, p == anyProgram && !mayBeLogin(arg[from:]):
		return span{}
	case from+k+1 == len(arg):
		return span{from, from + k}
	default:
		return span{from + k + 1, len(arg)}
	}
}

// mayBeLogin tells user:password from what else follows -u: ids, a URL and a path on Windows.
func mayBeLogin(arg string) bool {
	isDrive := strings.HasPrefix(arg[1:], `:\`) || strings.HasPrefix(arg[1:], ":/")
	return !digit[arg[0]] && !strings.Contains(arg, "://") && !isDrive
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func isLoginFlag(arg string) bool { return oneOf(arg, "--user", "--proxy-user") }

// isPasswordSetting tells aws_secret_access_key from the name of a subcommand, such as get-session-token.
func isPasswordSetting(arg string) bool { return !strings.Contains(arg, "-") && IsSecretName(arg) }

// shortFlag returns the last letter of a group of short flags such as -sSu, or 0.
func shortFlag(arg string) byte {
	if !isFlag(arg) || len(arg) > 6 || letter.skip(arg, 1) < len(arg) {
		return 0
	}
	return arg[len(arg)-1]
}

var portChar = newCharset(digits + ".:")

func isPortMapping(arg string) bool {
	arg = strings.TrimSuffix(strings.TrimSuffix(arg, "/tcp"), "/udp")
	return strings.Contains(arg, ":") && portChar.skip(arg, 0) == len(arg)
}

// programName returns the name with which arg ends, unless it is that of a folder, a host or an image.
func programName(arg string) string {
	start := dottedChar.skipBack(arg, len(arg))
	before, name := arg[:start], strings.TrimSuffix(arg[start:], ".exe")
	isFile := strings.HasSuffix(before, "bin/") || strings.HasSuffix(before, "./")
	if isFlag(arg) || !isFile && strings.IndexByte("/@:", at(arg, start-1)) >= 0 {
		return ""
	}
	return name
}
