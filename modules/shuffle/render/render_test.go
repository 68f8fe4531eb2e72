package render_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

func TestBothRolesGetTheirSecurityContextAndAProbe(t *testing.T) {
	const role = "{rpcPort: 1000, securityContext: {runAsUser: 7}, env: [{name: XMX_SIZE, value: 9G}, {name: OWN}]}"
	r := shuffletest.Render(t, shuffletest.Service(t, "{coordinator: "+role+", shuffleServer: "+role+"}"), "")
	for _, pod := range []corev1.PodSpec{r.Coordinators[0].Spec.Template.Spec, r.Servers.Spec.Template.Spec} {
		env := pod.Containers[0].Env
		shuffletest.Expect(t, "user, probe and environment",
			fmt.Sprint(*pod.SecurityContext.RunAsUser, pod.Containers[0].ReadinessProbe.TCPSocket.Port.IntVal, " ", env[len(env)-5].Value, " ", env[len(env)-1].Name), "7 1000 1G OWN")
	}
	shuffletest.Expect(t, "the surge", r.Coordinators[0].Spec.Strategy.RollingUpdate.MaxSurge.IntVal, 0)
}

func TestOneSpecAlwaysRendersTheSameBytes(t *testing.T) {
	const role = "{hostPathMounts: {/a: /a, /b: /b, /c: /c, /d: /d}, securityContext: {fsGroup: 1}}"
	digest := func(conf string) string {
		r := shuffletest.Render(t, shuffletest.Service(t, "{coordinator: "+role+", shuffleServer: "+role+"}"), conf)
		return workload.Digest(r.Coordinators) + workload.Digest(r.Servers)
	}
	for range 20 {
		shuffletest.Expect(t, "the digest", digest("b=2\n# note\na : 1"), digest("a 1\nb 2\n"))
	}
	if digest("a 1") == digest("a 2") {
		t.Error("a changed property changes no template")
	}
}

func TestTheNettyPortIsDeclaredWhereItIsUsed(t *testing.T) {
	for _, tc := range []struct{ spec, conf, want string }{
		{"{}", "", "[19997 19996 17000]"},
		{"{}", "RSS.Server.Netty.Port 17001 ", "[19997 19996 17001]"},
		{"{}", "rss.server.netty.port 0", "[19997 19996]"},
		{"shuffleServer: {hostNetwork: true}", "", "[19997 19996 17000]"},
		{"shuffleServer: {hostNetwork: true, rpcPort: 20001}", "", "[20001 19996]"},
		{"{}", "rss.rpc.server.type GRPC", "[19997 19996]"},
		{"shuffleServer: {ports: [{containerPort: 17000}]}", "", "[19997 19996 17000]"},
	} {
		var ports []int32
		for _, port := range shuffletest.Render(t, shuffletest.Service(t, tc.spec), tc.conf).Servers.Spec.Template.Spec.Containers[0].Ports {
			ports = append(ports, port.ContainerPort)
		}
		shuffletest.Expect(t, "the ports with "+tc.conf, fmt.Sprint(ports), tc.want)
	}
}
