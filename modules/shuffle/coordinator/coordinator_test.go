package coordinator_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestCoordinatorsHaveUnifflesNamesAndTheFilesFullPath(t *testing.T) {
	rss := shuffletest.Service(t, "coordinator: {rpcPort: 1000, rpcNodePort: [30001, 30011], httpNodePort: [30002, 30012], headlessServiceAnnotations: [{a: b}]}")
	account, exclusions, services, deployments := coordinator.GenerateCoordinators(rss)
	got := []string{account.Name, fmt.Sprint(exclusions.Name, exclusions.Data)}
	for _, s := range services {
		rpc := s.Spec.Ports[0]
		got = append(got, fmt.Sprint(s.Name, " ", rpc.Port, rpc.TargetPort.IntVal, rpc.NodePort, s.Annotations))
	}
	shuffletest.Expect(t, "objects", append(got, deployments[1].Name, coordinator.GenerateAddresses(rss)), []string{
		"rss-coordinator-demo", "rss-coordinator-demomap[exclude:]",
		"rss-coordinator-demo-0 19997 1000 30001 map[]", "rss-coordinator-demo-0-headless 19997 1000 0 map[a:b]",
		"rss-coordinator-demo-1 19997 1000 30011 map[]", "rss-coordinator-demo-1-headless 19997 1000 0 map[]",
		"rss-coordinator-demo-1", "rss-coordinator-demo-0-headless:1000,rss-coordinator-demo-1-headless:1000",
	})
	shuffletest.Expect(t, "properties", coordinator.GenerateProperties(rss), map[coordinator.PropertyKey]string{
		"rss.rpc.server.port": "1000", "rss.jetty.http.port": "19996", "rss.coordinator.exclude.nodes.file.path": "/coo/exclude",
	})
}

func TestCoordinatorsCheckTheFileEachSecondUnlessTheUserSaysOtherwise(t *testing.T) {
	for conf, want := range map[string]string{"": "1000", "rss.coordinator.exclude.nodes.CHECK.interval.ms=7": "7"} {
		copied, err := coordinator.GenerateConfig(shuffletest.Service(t, "{}"), &corev1.ConfigMap{Data: map[string]string{"coordinator.conf": conf}})
		values, parseErr := properties.Parse(copied.Data["coordinator.conf"])
		period, _ := properties.Lookup(values, "rss.coordinator.exclude.nodes.check.interval.ms")
		shuffletest.Expect(t, "the error, the period and the number of keys", fmt.Sprint(errors.Join(err, parseErr), " ", period, " ", len(values)), "<nil> "+want+" 4")
	}
}
