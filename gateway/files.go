package gateway

import (
	"log/slog"

	"github.com/toolgw/toolgw/internal/config"
)

// connectionBounds say how many connections each listener may keep open.
type connectionBounds struct{ agents, operators int64 }

// fitConnections lowers requests.max_connections until it fits a limit on open files, which is zero
// if there is none.
//
// Agents get three eighths of the files, since each of their connections may need another to an
// upstream. Operators get a sixteenth, which agents therefore cannot use up. The rest is for the
// store, for uploads on disk, and for idle connections to upstreams.
func fitConnections(configured, files int64) connectionBounds {
	if files == 0 {
		return connectionBounds{agents: configured, operators: configured}
	}
	return connectionBounds{agents: min(configured, max(files/8*3, 1)), operators: min(configured, max(files/16, 1))}
}

// connectionsFor returns the bounds for this process, and logs if they are lower than the config's.
func connectionsFor(cfg *config.Config, log *slog.Logger) connectionBounds {
	files := openFileLimit()
	bounds := fitConnections(cfg.Requests.MaxConnections, files)
	if bounds.agents < cfg.Requests.MaxConnections {
		log.Info("requests.max_connections is lowered to fit the limit on open files", "max_connections", bounds.agents, "open_files", files)
	}
	return bounds
}
