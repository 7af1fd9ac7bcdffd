package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

const operatorToken = "bench-operator-token-0123456789"

// answer is what the upstream says, in 300 bytes.
const answer = `{"id":"re_3Nk2pLx7Qw9","object":"refund","amount":4200,"currency":"eur","status":"succeeded","order":"ord_88213",` +
	`"customer":{"id":"cus_Qx81","name":"Example Stores Ltd"},"reason":"damaged_in_transit","created":1767225600,` +
	`"note":"The parcel arrived open, and two of the four glasses had been cracked"}`

const nginxConfig = `daemon off; master_process off; pid %[1]s.pid; error_log stderr;
events { worker_connections 4096; }
http {
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  client_max_body_size 0; keepalive_requests 1000000000; default_type application/json;
  %[2]s
}`

func (l *lab) startNginx(name, core, address, http string) (*server, error) {
	file := name + ".conf"
	return l.start(name, core, address, file, fmt.Sprintf(nginxConfig, name, http), "nginx", "-e", "stderr", "-p", l.dir, "-c", file)
}

func (l *lab) startUpstream() (*server, error) {
	address := freeAddress()
	return l.startNginx("upstream", otherCore, address, fmt.Sprintf(`access_log off;
  server { listen %s;
    location = /ledger { stub_status; }
    location = /mcp { return 200 '{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[],"structuredContent":%s}}'; }
    location / { return 200 '%[2]s'; }
  }`, address, answer))
}

// The plain proxies, each with a JSON access log and a pool of upstream connections.

func (l *lab) startNginxProxy() (*server, error) {
	address := freeAddress()
	return l.startNginx("nginx", proxyCore, address, fmt.Sprintf(`log_format json escape=json '{"time":"$time_iso8601","client":"$remote_addr",'
    '"request":"$request","status":$status,"bytes":$body_bytes_sent,"duration":$request_time,"agent":"$http_user_agent"}';
  access_log nginx.log json;
  upstream api { server %s; keepalive 128; keepalive_requests 1000000000; }
  server { listen %s; location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; } }`,
		l.upstream.address, address))
}

func (l *lab) startCaddy() (*server, error) {
	address := freeAddress()
	return l.start("Caddy", proxyCore, address, "Caddyfile", fmt.Sprintf(`{
	admin off
}
http://%s {
	bind 127.0.0.1
	log {
		output file caddy.log
		format json
	}
	reverse_proxy %s {
		transport http {
			keepalive_idle_conns_per_host 128
		}
	}
}
`, address, l.upstream.address), "caddy", "run", "--config", "Caddyfile")
}

func (l *lab) startTraefik() (*server, error) {
	address := freeAddress()
	err := l.write("routes.yaml", fmt.Sprintf(`http:
  routers: {api: {rule: "PathPrefix(\"/\")", service: api}}
  services: {api: {loadBalancer: {servers: [{url: "http://%s"}]}}}
`, l.upstream.address))
	if err != nil {
		return nil, err
	}
	return l.start("Traefik", proxyCore, address, "traefik.yaml", fmt.Sprintf(`global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: %q}}
accessLog: {filePath: traefik.log, format: json}
providers: {file: {filename: routes.yaml}}
`, address), "traefik", "--configFile", "traefik.yaml")
}

func (l *lab) startRedis() (*server, error) {
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	return l.start("Redis", otherCore, address, port+".conf", fmt.Sprintf(
		"bind 127.0.0.1\nport %s\nsave \"\"\nappendonly yes\nappendfsync everysec\nappenddirname aof-%[1]s\n", port), "redis-server", port+".conf")
}

// startPostgres starts a server with the default settings, so every commit is synced.
func (l *lab) startPostgres() (*server, error) {
	folder, err := pgtest.NewFolder()
	if err != nil {
		return nil, err
	}
	s := &server{name: "PostgreSQL", address: freeAddress(), folder: folder}
	host, port, _ := net.SplitHostPort(s.address)
	s.cmd = onCore(otherCore, folder, pgtest.Program("postgres"), "-D", folder, "-h", host, "-p", port, "-k", "")
	s.cmd.SysProcAttr = pgtest.Unprivileged()
	return l.run(s, port+".out")
}

func postgresURL(s *server) string {
	return "postgres://toolgw@" + s.address + "/postgres?sslmode=disable"
}

// storage says where a gateway keeps its data.
type storage int

const (
	embedded storage = iota
	redisAlone
	redisAndPostgres
)

const toolgwConfig = `listen: %s
secret: bench-gateway-secret-0123456789abcdef
admin: {listen: %q, operators: {bench: {token: %s}}}
%s
auth: {jwt: [{issuer: "https://idp.example", audience: toolgw, public_key_file: key.pem}]}
rules:
  - {name: no-prod-deletes, when: 'method == "DELETE" && path.startsWith("/prod/")', then: deny}
upstreams:
  shop:
    url: http://%s/mcp
    path: /mcp
    protocol: mcp
    headers: {Authorization: Bearer bench-upstream-credential}
    allow: '"billing" in scopes'
    tools: {refund: {effect: write, allow: args.amount <= 5000, redact: [args.customer.address]}}
  billing:
    url: http://%[5]s
    path: /
    headers: {Authorization: Bearer bench-upstream-credential}
    allow: '"billing" in scopes'
    tools:
      view: {match: "GET /refunds/{id}"}
      refund: {match: "POST /refunds", dedupe: {window: 24h}, allow: args.amount <= 5000, redact: [args.customer.address]}
%s`

// startToolgw starts a gateway on a new store, with moreTools tools that are never called.
func (l *lab) startToolgw(in storage, moreTools int) (_ *server, err error) {
	address, admin := freeAddress(), freeAddress()
	_, port, _ := net.SplitHostPort(address)
	name, store := "toolgw, embedded", "store: {dir: data-"+port+"}"
	var redis, postgres *server
	if in != embedded {
		if redis, err = l.startRedis(); err != nil {
			return nil, err
		}
		name, store = "toolgw, Redis", "store: {redis: redis://"+redis.address+"}"
	}
	if in == redisAndPostgres {
		if postgres, err = l.startPostgres(); err != nil {
			return nil, err
		}
		name, store = name+" and PostgreSQL", store+fmt.Sprintf("\nhistory: {postgres: %q}", postgresURL(postgres))
	}
	var tools strings.Builder
	for i := range moreTools {
		fmt.Fprintf(&tools, "      tool%d: {match: \"POST /area%[1]d/{id}/things\", allow: args.amount <= %[1]d}\n", i)
	}
	config := fmt.Sprintf(toolgwConfig, address, admin, operatorToken, store, l.upstream.address, &tools)
	s, err := l.start(name, proxyCore, address, port+".yaml", config, l.toolgw, "serve", "--config", port+".yaml")
	if err != nil {
		return nil, err
	}
	s.admin, s.redis, s.postgres = admin, redis, postgres
	return s, nil
}

// makeToken makes the RS256 token of every call, and the key that checks it.
func (l *lab) makeToken() error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return err
	}
	l.token, err = jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": "https://idp.example", "aud": "toolgw", "sub": "support-bot", "jti": rand.Text(), "scope": "billing",
		"exp": time.Now().Add(6 * time.Hour).Unix(),
	}).SignedString(key)
	if err != nil {
		return err
	}
	return l.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
}
