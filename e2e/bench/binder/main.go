// Command binder binds each pending pod to the next node in turn. It decides nothing and writes
// no Event, so its rate is the ceiling that the API server sets for any scheduler.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// bindsAtOnce is enough to keep the API server busy.
const bindsAtOnce = 64

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster's kubeconfig")
	namespace := flag.String("namespace", "", "where the pending pods are")
	nodes := flag.Int("nodes", 1, "how many nodes there are, from node-0 on")
	flag.Parse()
	if err := run(context.Background(), *kubeconfig, *namespace, *nodes); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig, namespace string, nodes int) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	binds, ctx := errgroup.WithContext(ctx)
	binds.SetLimit(bindsAtOnce)
	turn := 0
	bind := func(obj any) {
		pod := obj.(*corev1.Pod)
		if pod.Spec.NodeName != "" {
			return
		}
		turn++
		binding := &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
			Target:     corev1.ObjectReference{Kind: "Node", Name: fmt.Sprint("node-", turn%nodes)},
		}
		binds.Go(func() error { return kube.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{}) })
	}
	// It sees each change to the pods, as a scheduler must. A watch that selects by node has a small buffer, and breaks in a burst.
	pods := informers.NewSharedInformerFactoryWithOptions(kube, 0, informers.WithNamespace(namespace)).Core().V1().Pods().Informer()
	if _, err := pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: bind}); err != nil {
		return err
	}
	pods.RunWithContext(ctx)
	return context.Cause(ctx)
}
