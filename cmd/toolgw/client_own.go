package main

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/cli/launch"
	"github.com/toolgw/toolgw/internal/cli/owngateway"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// visitOwn returns a client of the gateway of `toolgw run`, if that is the one which an operator command
// means, and starts it if need be. It returns no client if the command means another.
func (o *operatorFlags) visitOwn(cmd *cobra.Command) (client *admin.Client, leave func(), _ error) {
	dir := o.ownDir(cmd)
	if !owngateway.IsIn(dir) {
		return nil, nil, nil
	}
	given := o.ownSettings()
	given.Redis = os.Getenv("TOOLGW_REDIS") // here --dir only names the gateway, and does not replace its store
	use, err := owngateway.Visit(cmd.Context(), dir, given, sayTo(cmd))
	if errors.Is(err, owngateway.ErrServed) { // `toolgw serve` has taken the store over
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	o.started = use.Started
	client, err = o.connect(use.AdminURL, secret.New(cmp.Or(o.givenToken(), use.Token)), false)
	return client, func() { leaveOwn(use, dir, sayTo(cmd)) }, err
}

// ownDir returns the folder in which an operator command looks for the gateway of `toolgw run`, or "".
func (o *operatorFlags) ownDir(cmd *cobra.Command) string {
	settings := o.ownSettings()
	switch {
	case o.adminURL() != "":
		return ""
	case settings.Dir != "":
		return settings.Dir
	case !configInput(o.configFile).IsZero():
		if own, err := owngateway.Locate(settings); err == nil && own.Config.Store.Redis.IsZero() {
			return own.Dir
		}
		return ""
	}
	// With no token for the default address, the command could only fail there. Commands such as revoke still
	// must, since it would look like success if they went to another gateway than the one that was meant.
	noToken := o.givenToken() == "" && o.derivedToken(&config.Config{Store: config.Store{Dir: config.DefaultDir}}).IsZero()
	if !noToken || !slices.Contains([]string{"runs", "calls", "approvals"}, cmd.Parent().Name()) {
		return ""
	}
	if around, _ := launch.FindEnclosing(); around != nil { // an agent that tries a command is not to act as an operator
		return ""
	}
	dir, _ := owngateway.DefaultDir() // it is empty if there is none
	if owngateway.IsIn(dir) {
		sayTo(cmd)("this is from the store of `toolgw run`, in " + dir)
	}
	return dir
}
