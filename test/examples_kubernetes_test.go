package test

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/test/rig"
)

// kubeObject holds the fields that the tests read, of every kind of object.
type kubeObject struct {
	Kind       string
	Metadata   struct{ Name, Namespace string }
	Data       map[string]string
	StringData map[string]string `yaml:"stringData"`
	Spec       struct {
		Selector    kubeSelector
		PodSelector kubeSelector `yaml:"podSelector"`
		PolicyTypes []string     `yaml:"policyTypes"`
		Ingress     []kubeRule
		Egress      []kubeRule
		Ports       []struct {
			Port   int
			Target string `yaml:"targetPort"`
		}
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     kubePod
		}
	}
}

type kubePod struct {
	Grace      int             `yaml:"terminationGracePeriodSeconds"`
	Init       []kubeContainer `yaml:"initContainers"`
	Containers []kubeContainer
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

type kubeContainer struct {
	Name string
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	EnvFrom []struct {
		Secret struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name    string
		Path    string `yaml:"mountPath"`
		SubPath string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
	Resources struct{ Limits struct{ Memory string } }
	Startup   kubeProbe `yaml:"startupProbe"`
	Liveness  kubeProbe `yaml:"livenessProbe"`
	Readiness kubeProbe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
}

type kubeProbe struct {
	Get  struct{ Path, Port string } `yaml:"httpGet"`
	Exec struct{ Command []string }
}

// kubeSelector is a label selector. A Service writes its selector without matchLabels, and
// then App is set.
type kubeSelector struct {
	App    string
	Labels map[string]string `yaml:"matchLabels"`
}

type kubeRule struct {
	From, To []kubePeer
	Ports    []struct{ Port int }
}

type kubePeer struct {
	Namespace *kubeSelector `yaml:"namespaceSelector"`
	Pod       kubeSelector  `yaml:"podSelector"`
}

func (s kubeSelector) fits(labels map[string]string) bool {
	for name, value := range s.Labels {
		if labels[name] != value {
			return false
		}
	}
	return s.App == "" || s.App == labels["app"]
}

func (c kubeContainer) port(name string) int {
	for _, p := range c.Ports {
		if p.Name == name {
			return p.Number
		}
	}
	return 0
}

func (c kubeContainer) variable(name string) string {
	for _, v := range c.Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func (o kubeObject) labels() map[string]string { return o.Spec.Template.Metadata.Labels }
func (o kubeObject) main() kubeContainer       { return o.Spec.Template.Spec.Containers[0] }

// kubeExample holds the objects of one example folder, keyed by "KIND NAMESPACE/NAME".
type kubeExample map[string]kubeObject

// kubeLoad reads an example folder. It checks that each selector matches something, and that
// each referenced key of a Secret exists.
func kubeLoad(t *testing.T, folder string) kubeExample {
	t.Helper()
	e := kubeExample{}
	files := exampleDecode[struct{ Resources []string }](t, exampleFile(t, "kubernetes", folder, "kustomization.yaml")).Resources
	for _, file := range append(files, "secrets.yaml") {
		for text := range strings.SplitSeq(exampleFile(t, "kubernetes", folder, file), "\n---\n") {
			o := exampleDecode[kubeObject](t, text)
			e[o.Kind+" "+o.Metadata.Namespace+"/"+o.Metadata.Name] = o
		}
	}
	for name, o := range e {
		if o.Kind != "Namespace" {
			e.selected(t, o, o.Spec.Selector)
			e.selected(t, o, o.Spec.PodSelector)
		}
		for _, c := range slices.Concat(o.Spec.Template.Spec.Init, o.Spec.Template.Spec.Containers) {
			for _, v := range c.Env {
				if from := v.From.Secret; from.Name != "" && e.beside(o, "Secret", from.Name).StringData[from.Key] == "" {
					t.Errorf("%s: no Secret has %v", name, from)
				}
			}
		}
	}
	return e
}

func (e kubeExample) beside(o kubeObject, kind, name string) kubeObject {
	return e[kind+" "+o.Metadata.Namespace+"/"+name]
}

// selected returns a workload that the selector s of the object o matches.
func (e kubeExample) selected(t *testing.T, o kubeObject, s kubeSelector) kubeObject {
	t.Helper()
	for _, w := range e {
		if w.labels() != nil && w.Metadata.Namespace == o.Metadata.Namespace && s.fits(w.labels()) {
			return w
		}
	}
	t.Fatalf("%s %s selects no pod", o.Kind, o.Metadata.Name)
	return o
}

// config loads the config that a gateway's container would load, with that container's
// environment.
func (e kubeExample) config(t *testing.T, o kubeObject, c kubeContainer) *config.Config {
	t.Helper()
	var text string
	dir, file := path.Split(c.variable("TOOLGW_CONFIG"))
	for _, mount := range c.Mounts {
		for _, volume := range o.Spec.Template.Spec.Volumes {
			if mount.Path+"/" == dir && mount.SubPath == "" && volume.Name == mount.Name {
				text = e.beside(o, "ConfigMap", volume.ConfigMap.Name).Data[file]
			}
		}
	}
	secrets := e.beside(o, "Secret", c.EnvFrom[0].Secret.Name).StringData
	cfg := exampleConfig(t, text, dir, func(name string) bool { return secrets[name] != "" })
	exampleOutlastsWrites(t, cfg, time.Duration(o.Spec.Template.Spec.Grace-c.Lifecycle.PreStop.Sleep.Seconds)*time.Second)
	exampleFitsMemory(t, cfg, c.Resources.Limits.Memory, "Gi")

	for name, unfilled := range secrets {
		t.Setenv(name, unfilled)
	}
	if _, err := config.Parse([]byte(text), file, dir, config.Overrides{}); err == nil {
		t.Error("the gateway would start with the Secret's template unfilled")
	}
	return cfg
}

// follow returns the workload and the port that a URL leads to through a Service.
func (e kubeExample) follow(t *testing.T, address string) string {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	name, namespace, _ := strings.Cut(u.Hostname(), ".")
	service := e["Service "+namespace+"/"+name]
	for _, p := range service.Spec.Ports {
		if p.Port == examplePort(u.Host) {
			w := e.selected(t, service, service.Spec.Selector)
			return fmt.Sprintf("%s:%d", w.Metadata.Name, w.main().port(p.Target))
		}
	}
	return "no Service at " + u.Host
}

// admits reports whether the network policies allow traffic between a pod and a peer in one
// direction.
func (e kubeExample) admits(direction string, pod, peer kubeObject, port int) bool {
	var isolated bool
	for _, policy := range e {
		home := policy.Metadata.Namespace
		if home != pod.Metadata.Namespace || !slices.Contains(policy.Spec.PolicyTypes, direction) || !policy.Spec.PodSelector.fits(pod.labels()) {
			continue
		}
		isolated = true
		isPeer := func(p kubePeer) bool {
			const name = "kubernetes.io/metadata.name"
			namespace := cmp.Or(p.Namespace, &kubeSelector{Labels: map[string]string{name: home}})
			return namespace.fits(map[string]string{name: peer.Metadata.Namespace}) && p.Pod.fits(peer.labels())
		}
		for _, rule := range map[string][]kubeRule{"Ingress": policy.Spec.Ingress, "Egress": policy.Spec.Egress}[direction] {
			peers := slices.Concat(rule.From, rule.To)
			if (len(peers) == 0 || slices.ContainsFunc(peers, isPeer)) &&
				(len(rule.Ports) == 0 || slices.Contains(rule.Ports, struct{ Port int }{port})) {
				return true
			}
		}
	}
	return !isolated
}

func TestExampleKubernetesGateway(t *testing.T) {
	e := kubeLoad(t, "gateway")
	agent, gateway := e["Job agents/agent"], e["Deployment toolgw/toolgw"]
	shop, redis := e["Deployment toolgw/shop"], e["StatefulSet toolgw/redis"]
	c := gateway.main()
	cfg := e.config(t, gateway, c)

	rig.Equal(t, "where the agent's URL leads", e.follow(t, agent.main().variable("MCP_URL")), "toolgw"+cfg.Listen)
	rig.Equal(t, "the agent's path", "/"+path.Base(agent.main().variable("MCP_URL")), cfg.Upstream("shop").Mount)
	rig.Equal(t, "where the upstream's URL leads", e.follow(t, cfg.Upstream("shop").URL.String()), "shop:9000")
	rig.Equal(t, "where the store's URL leads", e.follow(t, cfg.Store.Redis.Reveal()), "redis:6379")
	exampleRedisKeepsData(t, redis.main().Args)
	postgres := e["StatefulSet toolgw/postgres"]
	rig.Equal(t, "where the history's URL leads", e.follow(t, cfg.History.Postgres.Reveal()), "postgres:5432")
	exampleReachesPostgres(t, cfg, postgres.main().variable("POSTGRES_USER"), "postgres.toolgw:5432")
	for want, probes := range map[string][]kubeProbe{"/healthz": {c.Startup, c.Liveness}, "/readyz": {c.Readiness}} {
		for _, probe := range probes {
			rig.Equal(t, "a probe", fmt.Sprintf(":%d%s", c.port(probe.Get.Port), probe.Get.Path), cfg.Admin.Listen+want)
		}
	}

	var open []string
	workloads := []kubeObject{agent, gateway, redis, postgres, shop}
	for _, from := range workloads {
		for _, to := range workloads {
			for _, p := range to.main().Ports {
				if e.admits("Egress", from, to, p.Number) && e.admits("Ingress", to, from, p.Number) {
					open = append(open, from.Metadata.Name+" > "+to.Metadata.Name+":"+p.Name)
				}
			}
		}
	}
	rig.Equal(t, "the open paths", strings.Join(open, ", "), "agent > toolgw:agents, toolgw > redis:redis, toolgw > postgres:postgres, toolgw > shop:mcp")
	rig.Equal(t, "the agent reaches the outside", e.admits("Egress", agent, kubeObject{}, 443), false)
}

func TestExampleKubernetesSidecar(t *testing.T) {
	e := kubeLoad(t, "sidecar")
	pod := e["Job /agent"]
	gateway, agent := pod.Spec.Template.Spec.Init[0], pod.main()
	cfg := e.config(t, pod, gateway)

	rig.Equal(t, "the agent's URL", agent.variable("MCP_URL"), "http://"+cfg.Listen+cfg.Upstream("shop").Mount)
	rig.Equal(t, "the startup probe", strings.Join(gateway.Startup.Exec.Command, " "), "toolgw health --alive")
	rig.Equal(t, "the readiness probe", strings.Join(gateway.Readiness.Exec.Command, " "), "toolgw health")
	rig.Equal(t, "the store's volume", gateway.Mounts[1].Path, path.Dir(cfg.Store.Dir))
	rig.Equal(t, "the agent's volumes and whole Secrets", len(agent.Mounts)+len(agent.EnvFrom), 0)
	for _, v := range agent.Env {
		rig.Equal(t, v.Name+" holds none of the gateway's secrets", cmp.Or(v.From.Secret.Key, "AGENT_KEY"), "AGENT_KEY")
	}
}
