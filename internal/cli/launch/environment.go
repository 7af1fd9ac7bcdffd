package launch

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// proxyVariables name the proxy. Some clients read only one of the two cases.
var proxyVariables = []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"}

// otherProxy matches the variables with which an inherited proxy, or its exceptions, would lead around the gateway.
var otherProxy = regexp.MustCompile(`(?i)^(npm_config_|pip_|yarn_|cargo_)?(https?_|all_|no_?)?proxy$`)

// trustVariables each name a file of certificate authorities, for some clients.
var trustVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
	"PIP_CERT", "HTTPLIB2_CA_CERTS", "CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
}

// environment returns the command's variables, and writes the files that they name into dir.
func (o Options) environment(gateway *url.URL, begun admin.Launch, dir string) ([]string, error) {
	around := Enclosing{
		URL: strings.TrimSuffix(gateway.String(), "/"), Token: begun.Token, Run: o.Request.Run,
		Agent: o.Request.Agent, User: o.Request.User, Began: time.Now(), Before: map[string]string{},
	}
	if !o.Request.NoReplay {
		around.Launch = begun.ID
	}
	if begun.CA != "" {
		bundle := filepath.Join(dir, bundleFile)
		if err := os.WriteFile(bundle, []byte(bundleWith(begun.CA)), 0o600); err != nil {
			return nil, err
		}
		around.Routing = routing(gateway, begun.Token, bundle, o.Direct)
	}

	var env, withheld []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		_, replaced := around.Routing[name]
		switch {
		case strings.HasPrefix(strings.ToUpper(name), "TOOLGW_"):
		case o.IsSecret(name, value):
			withheld = append(withheld, name)
		case replaced || begun.CA != "" && otherProxy.MatchString(name) && !strings.EqualFold(name, "proxy"):
			around.Before[name] = value
		default:
			env = append(env, entry)
		}
	}
	if withheld != nil {
		o.Say("the command does not get these variables, which hold secrets of the gateway: " + strings.Join(withheld, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(around.Routing)) {
		env = append(env, name+"="+around.Routing[name])
	}
	env = append(env, "TOOLGW_URL="+around.URL, "TOOLGW_TOKEN="+around.Token, "TOOLGW_RUN="+around.Run, pathWith(dir))
	return env, around.write(dir)
}

// routing returns the variables that lead a program's calls through the gateway. Only the gateway's own
// address is an exception, and has its port, so that tools on loopback are not.
func routing(gateway *url.URL, token, bundle string, direct []string) map[string]string {
	proxy := url.URL{Scheme: gateway.Scheme, User: url.UserPassword("agent", token), Host: gateway.Host}
	exceptions := strings.Join(append([]string{gateway.Host}, direct...), ",")
	variables := map[string]string{"NO_PROXY": exceptions, "no_proxy": exceptions, "NODE_USE_ENV_PROXY": "1"}
	for _, name := range proxyVariables {
		variables[name] = proxy.String()
	}
	for _, name := range trustVariables {
		variables[name] = bundle
	}
	return variables
}
