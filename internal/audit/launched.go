package audit

import "strconv"

// The commands of the two operator records that `toolgw run` leaves about its run.
const (
	LaunchBegan = "launch"
	LaunchEnded = "launch end"
)

// Launched describes a launch that `toolgw run` has made.
type Launched struct {
	// ID is the Launch of its calls. With NoReplay they name no launch, and only TokenID tells them apart.
	ID       string `json:"id"`
	NoReplay bool   `json:"no_replay,omitzero"`
	TokenID  string `json:"token_id"`
	Agent    string `json:"agent"`
	User     string `json:"user,omitempty"`
	// Program is the name of the command's program. Its arguments are not recorded, since they may hold secrets.
	Program string `json:"program,omitempty"`
	// End is nil in the record of the launch's start.
	End *Exit `json:"end,omitempty"`
}

// Exit says how a launch's command has ended.
type Exit struct {
	// Status is what a shell would show: 128 and the number of a signal that killed the command, or
	// 127 if it could not start.
	Status int `json:"status"`
	// Signal is the name of that signal, such as SIGKILL.
	Signal string `json:"signal,omitempty"`
	// Error says why the command could not start.
	Error string `json:"error,omitempty"`
}

func (e Exit) String() string {
	switch {
	case e.Error != "":
		return "could not start: " + e.Error
	case e.Signal != "":
		return "killed by " + e.Signal
	default:
		return "exit status " + strconv.Itoa(e.Status)
	}
}
