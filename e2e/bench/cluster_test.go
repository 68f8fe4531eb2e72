package bench

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	podsPerNode = 20
	// boundNamespace holds the pods that are bound from the start.
	boundNamespace = "default"
	// pendingNamespace holds the pods that a scheduler has to bind.
	pendingNamespace = "arrivals"
)

// cluster is a bare sandbox. Its pods go straight into etcd, so that making them costs next to nothing.
type cluster struct {
	*Cluster
	b     *testing.B
	nodes int
	// fleet is by name.
	fleet map[string]*node
	etcd  *clientv3.Client
	// writing bounds the writes in flight: with a hundred or so, the connection to etcd can hang.
	writing chan struct{}
	// pending and running are one pod as the API server stored it, defaults and managed fields included.
	pending, running *corev1.Pod
}

func newCluster(b *testing.B, nodes int, args ...string) *cluster {
	c := &cluster{
		Cluster: bin.Start(b, append(args, "--bare", "--nodes", "0", "--replicas", "0")...),
		b:       b,
		nodes:   nodes,
		fleet:   map[string]*node{},
		writing: make(chan struct{}, 16),
	}
	endpoint, err := os.ReadFile(filepath.Join(c.Dir, knobs.EtcdFile))
	Must(b, err)
	c.etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{string(endpoint)}, Context: b.Context()})
	Must(b, err)
	b.Cleanup(func() { _ = c.etcd.Close() })
	Must(b, c.Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pendingNamespace}}))
	Must(b, c.Create(b.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: boundNamespace, Name: "default"}}))
	Must(b, c.Create(b.Context(), unthrottled()))
	c.makeTemplates()
	var filling errgroup.Group
	filling.SetLimit(8)
	added := make([]*node, nodes)
	for i := range nodes {
		filling.Go(func() (err error) {
			added[i], err = c.addNode(i)
			return err
		})
	}
	Must(b, filling.Wait())
	for _, n := range added {
		c.fleet[n.name] = n
	}
	return c
}

// unthrottled exempts both schedulers from API Priority and Fairness. kube-scheduler sends every bind at once,
// and its rate would otherwise be that of its back-off after a 429.
func unthrottled() *flowcontrolv1.FlowSchema {
	all := []string{"*"}
	return &flowcontrolv1.FlowSchema{ObjectMeta: metav1.ObjectMeta{Name: "contenders"}, Spec: flowcontrolv1.FlowSchemaSpec{
		MatchingPrecedence:         2,
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: flowcontrolv1.PriorityLevelConfigurationNameExempt},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:      []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: serviceaccount.AllServiceAccountsGroup}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, Namespaces: all, ClusterScope: true}},
		}},
	}}
}

func (c *cluster) makeTemplates() {
	pod := shapes.Pod("template", "1")
	pod.UID = ""
	pod.Labels = map[string]string{"app": "job", "role": "executor"}
	container := &pod.Spec.Containers[0]
	for i := range 25 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("APP_SETTING_", i), Value: fmt.Sprint("a-value-of-ordinary-length-", i)})
	}
	for i := range 5 {
		name := fmt.Sprint("scratch-", i)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/var/data/" + name})
	}
	Must(c.b, c.Create(c.b.Context(), pod))
	c.pending = pod.DeepCopy()
	now := metav1.Now()
	pod.Status.Phase = corev1.PodRunning
	pod.Status.StartTime = &now
	pod.Status.PodIP = "192.0.2.1"
	pod.Status.HostIP = "192.0.2.2"
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "c0", Ready: true, Image: "app", ImageID: fmt.Sprintf("app@sha256:%064d", 0), ContainerID: fmt.Sprintf("containerd://%064d", 0),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
	}}
	Must(c.b, c.Status().Update(c.b.Context(), pod, client.FieldOwner("kubelet")))
	c.running = pod.DeepCopy()
	Must(c.b, c.Delete(c.b.Context(), pod))
}

// fromTemplate returns the template with the shape's name, resources and so on. Only the first container has env and mounts.
func (c *cluster) fromTemplate(shape *corev1.Pod, namespace, scheduler string) *corev1.Pod {
	pod := c.pending.DeepCopy()
	pod.Namespace = namespace
	pod.Name = shape.Name
	maps.Copy(pod.Labels, shape.Labels)
	pod.UID = uuid.NewUUID()
	pod.CreationTimestamp = metav1.Now()
	first := pod.Spec.Containers[0]
	first.Name = shape.Spec.Containers[0].Name
	first.Resources = shape.Spec.Containers[0].Resources
	pod.Spec.InitContainers = shape.Spec.InitContainers
	pod.Spec.Containers = slices.Concat([]corev1.Container{first}, shape.Spec.Containers[1:])
	pod.Spec.Volumes = append(pod.Spec.Volumes, shape.Spec.Volumes...)
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, shape.Spec.Tolerations...)
	pod.Spec.SchedulerName = scheduler
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "job", UID: "job", Controller: new(true)}}
	pod.Status.QOSClass = qos.ComputePodQOS(pod)
	return pod
}

// started is the pod once its kubelet runs it.
func (c *cluster) started(pod *corev1.Pod) *corev1.Pod {
	class := pod.Status.QOSClass
	pod.ManagedFields = c.running.ManagedFields
	pod.Status = *c.running.Status.DeepCopy()
	main := &pod.Spec.Containers[0]
	status := &pod.Status.ContainerStatuses[0]
	pod.Status.QOSClass = class
	status.Name = main.Name
	status.Resources = &main.Resources
	status.AllocatedResources = main.Resources.Requests
	return pod
}

// store writes each pod by itself: the writes of one transaction share a version, and a watch that resumes there skips the rest.
func (c *cluster) store(pods ...*corev1.Pod) error {
	codec := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	var writes errgroup.Group
	writes.SetLimit(cap(c.writing))
	for _, pod := range pods {
		writes.Go(func() error {
			pod.ResourceVersion = ""
			data, err := runtime.Encode(codec, pod)
			if err != nil {
				return err
			}
			return c.put("/registry/pods/"+pod.Namespace+"/"+pod.Name, data)
		})
	}
	return writes.Wait()
}

func (c *cluster) put(key string, data []byte) error {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	_, err := c.etcd.Put(c.b.Context(), key, string(data))
	return err
}

// cleanUp removes the pods that were scheduled, and what else a scheduler leaves.
func (c *cluster) cleanUp() {
	for _, prefix := range []string{"/registry/pods/" + pendingNamespace + "/", "/registry/events/", "/registry/leases/kube-system/kube-scheduler"} {
		_, err := c.etcd.Delete(c.b.Context(), prefix, clientv3.WithPrefix())
		Must(c.b, err)
	}
	var emptying errgroup.Group
	for _, n := range c.fleet {
		emptying.Go(func() error { return c.forgetArrivals(n) })
	}
	Must(c.b, emptying.Wait())
	Eventually(c.b, func() error { return Want("arrivals", len(c.Pods(c.b, pendingNamespace, client.Limit(1))), 0) })
}

// createNodeObjects runs keelson once, so that lifecycle's objects for each node exist before anything is measured.
func (c *cluster) createNodeObjects() {
	keelson := c.Daemon(c.b)
	for _, kind := range [][2]string{{"node", "CustomNodeResourceList"}, {"config", "CustomNodeConfigList"}} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0] + ".katalyst.kubewharf.io/v1alpha1", "kind": kind[1]}}
		Within(c.b, 5*time.Minute, func() error {
			err := c.List(c.b.Context(), list, client.Limit(1))
			return errors.Join(err, Want(kind[1], ptr.Deref(list.GetRemainingItemCount(), 0), int64(c.nodes-1)))
		})
	}
	Must(c.b, keelson.Stop())
}
