package admin

import (
	"context"
	"net/http"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
)

// revocableRun returns the id of the run that a handle stands for, or else the text as it is. That id goes into the
// records of the revocation and of undos, so it is refused if they would show more of it than its calls do.
func revocableRun(ctx context.Context, j *journal.Journal, redactor *redact.Redactor, text string) (string, error) {
	id, err := recovery.RunOfHandle(ctx, j, text)
	switch {
	case err != nil || id.Whole == "":
		return text, err
	case redactor.Short(id.Whole) != id.Redacted:
		return "", refusef(http.StatusConflict, "the id of run %s holds a secret that this config would not mask; give the whole id, or go by its agent", id.Redacted)
	default:
		return id.Whole, nil
	}
}

// shown returns a revocation as operators may see it. If a run's id holds a secret, its ID is redacted
// and its Name is the run's handle.
func (h accessHandler) shown(r Revocation) Revocation {
	if r.Kind != "run" {
		return r
	}
	if redacted := h.recorder.redactor.Text(r.Name); redacted != r.Name {
		r.ID, r.Name, r.Warning = "run "+redacted, recovery.HandleOf(h.journal, r.Name), h.recorder.redactor.Text(r.Warning)
	}
	return r
}

func (h accessHandler) allShown(inForce []authz.Revocation) (all []Revocation) {
	for _, r := range inForce {
		all = append(all, h.shown(withID(r)))
	}
	return all
}

// revokedByHandle returns the id of the revoked run whose handle a request gives, or else the request's name.
func (h accessHandler) revokedByHandle(inForce []authz.Revocation, request RevokeRequest) string {
	for _, r := range inForce {
		if r.Kind == "run" && request.Kind == "run" && recovery.HandleOf(h.journal, r.Name) == request.Name {
			return r.Name
		}
	}
	return request.Name
}
