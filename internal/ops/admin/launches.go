package admin

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// leasePlace is what a lease's key is sealed for.
const leasePlace = "launch-lease"

// LaunchRequest asks for a token that lasts as long as one launch of an agent.
type LaunchRequest struct {
	Agent  string   `json:"agent"`
	User   string   `json:"user,omitempty"`
	Run    string   `json:"run"`
	Scopes []string `json:"scopes,omitempty"`
	// NoReplay keeps the launch's id out of the token.
	NoReplay bool   `json:"no_replay,omitzero"`
	Program  string `json:"program,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Launch is a launch that has begun.
type Launch struct {
	ID string `json:"id"`
	// Token is for the agent. It works while the lease is renewed.
	Token string `json:"token"`
	// LeaseKey is the credential for renewing the lease and for ending the launch. The agent must not get it.
	LeaseKey string `json:"lease_key"`
	// URL is where the gateway listens for agents. It is empty if a Go program serves its handler.
	URL string `json:"url"`
	// CA is as in /v1/ca. It is empty unless the gateway is a forward proxy.
	CA string `json:"ca,omitempty"`
}

// Renewal asks to keep a launch's token working.
type Renewal struct {
	// Started says that the agent's command has started, so that the launch is to fence the earlier ones.
	// It is set until one renewal has succeeded.
	Started bool `json:"started,omitzero"`
}

// LaunchState is the answer to a renewal or an end.
type LaunchState struct {
	ID string `json:"id"`
	// Warning says why the calls of a launch that has just started will be refused.
	Warning string `json:"warning,omitempty"`
}

// leaseKey is the content of Launch.LeaseKey. An operator's own token would not do for renewals, because
// an ID token expires long before a launch of several days ends.
type leaseKey struct {
	Launched audit.Launched `json:"launched"`
	Run      string         `json:"run"`
	Scopes   []string       `json:"scopes,omitempty"`
	Operator string         `json:"operator"`
	// Fixed is set if the operator is one of the config's, and not of the identity provider.
	Fixed bool `json:"fixed,omitzero"`
}

// launchesHandler begins and ends launches, and renews the leases of their tokens.
type launchesHandler struct {
	keys      *keyring.Keyring
	leases    *authz.Leases
	operators *Operators
	recorder  recorder
	agentURL  func() string
	// fence is Options.BeginLaunch.
	fence func(context.Context, call.Caller) error
	// ca is empty unless the gateway is a forward proxy.
	ca string
}

// routeLaunches adds the routes of launches.
func routeLaunches(e *echo.Echo, o Options, operators *Operators) {
	h := launchesHandler{keys: o.Keys, leases: o.Leases, operators: operators, recorder: operators.recorder, agentURL: o.AgentURL, fence: o.BeginLaunch}
	if o.Config.Proxy != nil {
		h.ca = o.CA
	}
	e.POST("/v1/launches", h.begin, operators.require(config.Mint))
	e.POST("/v1/launches/renew", h.renew)
	e.POST("/v1/launches/end", h.end)
}

func (h launchesHandler) begin(c echo.Context) error {
	request, err := decode[LaunchRequest](c)
	if err != nil {
		return err
	}
	if request.Run == "" {
		return refusef(http.StatusBadRequest, "a launch needs a run")
	}
	ctx, operator := c.Request().Context(), operatorOf(c)
	key := leaseKey{
		Launched: audit.Launched{
			ID: call.NewID("launch"), NoReplay: request.NoReplay, Agent: request.Agent, User: request.User, Program: h.recorder.clean(request.Program),
		},
		Run: request.Run, Scopes: request.Scopes, Operator: operator.Name, Fixed: !operator.Token.IsZero(),
	}
	token, tokenID, err := authz.Mint(h.keys, key.grant())
	if err != nil {
		return refusef(http.StatusBadRequest, "%v", err)
	}
	key.Launched.TokenID = tokenID
	op := h.operation(key, audit.LaunchBegan)
	op.reason = h.recorder.keptReason(c, request.Reason)
	if _, err := allowedTTL(operator, key.grant()); err != nil {
		return op.refuse(ctx, err)
	}
	if _, err := op.commit(ctx); err != nil {
		return err
	}
	if err := h.leases.Renew(ctx, tokenID); err != nil {
		return op.refuse(ctx, err)
	}
	sealed := base64.RawURLEncoding.EncodeToString(keyring.SealValue(h.keys, leasePlace, key))
	return reply(c, http.StatusCreated, Launch{ID: key.Launched.ID, Token: token, LeaseKey: sealed, URL: h.agentURL(), CA: h.ca})
}

func (k leaseKey) grant() authz.Grant {
	grant := authz.Grant{Agent: k.Launched.Agent, User: k.Launched.User, Run: k.Run, Scopes: k.Scopes, Leased: true}
	if !k.Launched.NoReplay {
		grant.Launch = k.Launched.ID
	}
	return grant
}

// operation returns the record of a launch's start or end.
func (h launchesHandler) operation(key leaseKey, command string) operation {
	launched := key.Launched
	target := launched.ID + " of " + TokenRequest{Agent: launched.Agent, User: launched.User, Run: key.Run, Scopes: key.Scopes}.holder()
	if launched.End != nil {
		target += ": " + launched.End.String()
	}
	launched.Agent, launched.User = h.recorder.clean(launched.Agent), h.recorder.clean(launched.User)
	return operation{recorder: h.recorder, operator: key.Operator, command: command, target: target, subject: "run " + key.Run, launched: &launched}
}

// readKey returns the lease's key that a request has in place of an operator's token.
func (h launchesHandler) readKey(c echo.Context) (leaseKey, error) {
	sealed, _ := base64.RawURLEncoding.DecodeString(TokenOf(c.Request())) // what is not Base64 fails to unseal
	key, err := keyring.UnsealValue[leaseKey](h.keys, leasePlace, sealed)
	if err != nil {
		refusal := refusef(http.StatusUnauthorized, "the lease_key of a launch is needed, and this is not one of this gateway")
		return key, h.operators.refuseStranger(c.Request().Context(), c.Request().Method+" "+c.Path(), refusal)
	}
	return key, nil
}

// renew is not recorded, because it comes every few seconds.
func (h launchesHandler) renew(c echo.Context) error {
	key, err := h.readKey(c)
	if err != nil {
		return err
	}
	renewal, err := decode[Renewal](c)
	if err != nil {
		return err
	}
	stillMay := func(operator config.Operator) bool {
		_, err := allowedTTL(operator, key.grant())
		return operator.Name == key.Operator && err == nil
	}
	if key.Fixed && !slices.ContainsFunc(h.operators.fixed, stillMay) {
		return refusef(http.StatusForbidden, "operator %s may no longer make tokens for this agent", key.Operator)
	}
	err = h.leases.Renew(c.Request().Context(), key.Launched.TokenID)
	if errors.Is(err, authz.ErrLeaseEnded) {
		return refusef(http.StatusConflict, "this launch has ended")
	}
	if err != nil {
		return err
	}
	state := LaunchState{ID: key.Launched.ID}
	if renewal.Started && !key.Launched.NoReplay {
		err = h.fence(c.Request().Context(), key.grant().Caller())
	}
	switch {
	case errors.Is(err, resume.ErrExpired):
		state.Warning = "this run's kept answers have expired (runs.keep), so it cannot be resumed, and its calls will be refused"
	case errors.Is(err, resume.ErrFenced):
		state.Warning = "a later launch of this run has begun, so the calls of this one will be refused"
	case err != nil:
		return err
	}
	return reply(c, http.StatusOK, state)
}

func (h launchesHandler) end(c echo.Context) error {
	key, err := h.readKey(c)
	if err != nil {
		return err
	}
	exit, err := decode[audit.Exit](c)
	if err != nil {
		return err
	}
	exit.Signal, exit.Error = h.recorder.clean(exit.Signal), h.recorder.clean(exit.Error)
	key.Launched.End = &exit
	// The token stops first, even if the audit log has no room for the record.
	ctx := c.Request().Context()
	if err := h.leases.End(ctx, key.Launched.TokenID); err != nil {
		return err
	}
	if _, err := h.operation(key, audit.LaunchEnded).commit(ctx); err != nil {
		return err
	}
	return reply(c, http.StatusOK, LaunchState{ID: key.Launched.ID})
}
