package stdio

import (
	"maps"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// taskTime is how long a task with no ttl is taken to run after it was last heard of.
	taskTime = time.Hour
	maxTasks = 1024
)

// tasks holds the MCP tasks that a process is running. A task goes on after its call has been
// answered, so it keeps its process alive. Each id maps to the time after which the task is
// taken to be over.
type tasks map[string]time.Time

// learn notes what the response to a call says of a task.
func (t tasks) learn(c *call, response *protocol.Message) {
	if c.method != protocol.CallTool && c.task == "" {
		return
	}
	result, _ := protocol.ParseObject(response.Result)
	switch task := result.Object("task"); {
	case c.method == "tasks/result" && response.Error == nil:
		delete(t, c.task)
	case task != nil:
		t.update(task)
	default:
		t.update(result)
	}
}

// update takes in the state of a task, and ignores any other object.
func (t tasks) update(task protocol.Object) {
	id, status := task.Text("taskId"), task.Text("status")
	if id == "" {
		return
	}
	if status == "completed" || status == "failed" || status == "cancelled" {
		delete(t, id)
		return
	}
	lifetime := taskTime
	for _, name := range []string{"ttl", "ttlMs"} {
		if ms, err := strconv.ParseFloat(string(task.Get(name)), 64); err == nil && ms > 0 {
			lifetime = time.Duration(min(ms, float64(longestKeep.Milliseconds()))) * time.Millisecond
		}
	}
	if _, known := t[id]; known || len(t) < maxTasks {
		t[id] = time.Now().Add(lifetime)
	}
}

// left forgets the tasks that are over, and returns how long the last of the others may still run.
func (t tasks) left() (longest time.Duration) {
	maps.DeleteFunc(t, func(_ string, until time.Time) bool { return time.Until(until) <= 0 })
	for _, until := range t {
		longest = max(longest, time.Until(until))
	}
	return longest
}
