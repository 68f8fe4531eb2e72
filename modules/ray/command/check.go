package command

import (
	"context"
	"fmt"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

type checkOptions struct {
	flags *kubeflags.Flags
	from  string
}

func checkCommand(factory *kubeflags.Factory) *cobra.Command {
	var options checkOptions
	cmd := &cobra.Command{
		Use:     "check CLUSTER",
		Short:   "Show a cluster's protection, and who may reach each port of its head",
		Example: "  keelson ray check demo --from notebooks/jupyter-0",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return options.run(cmd, args[0]) },
	}
	options.flags = factory.Bind(cmd)
	cmd.Flags().StringVar(&options.from, "from", "", "judge each port for NAMESPACE/POD, or for a pod with no labels in NAMESPACE")
	cmd.ValidArgsFunction = options.flags.Names(rayv1.GroupVersion.WithKind("RayClusterList"))
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, name string) error {
	ctx := cmd.Context()
	c, cluster, err := getCluster(ctx, o.flags, name)
	if err != nil {
		return err
	}
	// A tenant may not read keelson's configuration. The defaults then do, since the live policies say nearly all.
	installed, err := o.flags.Config(ctx, c)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	cfg := config.Settings[settings.Config](installed, settings.ModuleName)
	result, err := o.check(ctx, c, cluster, &cfg)
	if err != nil {
		return err
	}
	return kubeflags.Print(o.flags.Output, cmd.OutOrStdout(), result, checkResult.write)
}

func (o *checkOptions) check(
	ctx context.Context, c client.Reader, cluster *rayv1.RayCluster, cfg *settings.Config,
) (checkResult, error) {
	policies, err := listPolicies(ctx, c, cluster.Namespace)
	if err != nil {
		return checkResult{}, err
	}
	var pods corev1.PodList
	ofCluster := client.MatchingLabels{utils.RayClusterLabelKey: cluster.Name}
	if err := c.List(ctx, &pods, client.InNamespace(cluster.Namespace), ofCluster); err != nil {
		return checkResult{}, err
	}
	head := headPod(cluster, pods.Items)

	result := newCheckResult(cluster, cfg, resources.PolicyInput{Policies: policies, Pods: pods.Items}, head)
	if prof, protected := profile.Stored(cluster); protected {
		result.Warnings = lookup.Warnings(ctx, lookup.ForCommand(c), cluster, prof, cfg)
	}
	if fault := lenient.Fault(cluster); fault != nil {
		result.Warnings = append(result.Warnings, "keelson cannot decode all of the cluster: "+fault.Error())
	}
	if o.from == "" {
		return result, nil
	}

	from, err := readSource(ctx, c, o.from)
	if err != nil {
		return checkResult{}, fmt.Errorf("--from %s: %w", o.from, err)
	}
	to, err := endpointOf(ctx, c, head)
	if err != nil {
		return checkResult{}, err
	}
	result.From = o.from
	for i := range result.Ports {
		result.Ports[i].evaluate(from, endpoint{Endpoint: to, policies: policies})
	}
	return result, nil
}

// headPod returns the head's pod, or else the one that KubeRay would make.
func headPod(cluster *rayv1.RayCluster, pods []corev1.Pod) *corev1.Pod {
	for i := range pods {
		if profile.RoleOf(&pods[i]) == rayv1.HeadNode {
			return &pods[i]
		}
	}
	head := profile.Head(cluster)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Labels: head.PodLabels(cluster)},
		Spec:       *head.Pod,
	}
}

// endpoint is one end of a connection, with the NetworkPolicies of its namespace.
type endpoint struct {
	resources.Endpoint
	policies []networkingv1.NetworkPolicy
}

// readSource reads what --from names.
func readSource(ctx context.Context, c client.Reader, from string) (endpoint, error) {
	namespace, name, namesPod := strings.Cut(from, "/")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	if namesPod {
		if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, pod); err != nil {
			return endpoint{}, err
		}
	}
	source, err := endpointOf(ctx, c, pod)
	if err != nil {
		return endpoint{}, err
	}
	policies, err := listPolicies(ctx, c, namespace)
	return endpoint{Endpoint: source, policies: policies}, err
}

func endpointOf(ctx context.Context, c client.Reader, pod *corev1.Pod) (resources.Endpoint, error) {
	namespace := &corev1.Namespace{}
	err := c.Get(ctx, client.ObjectKey{Name: pod.Namespace}, namespace)
	return resources.Endpoint{Pod: pod, NamespaceLabels: namespace.Labels}, err
}

func listPolicies(ctx context.Context, c client.Reader, namespace string) ([]networkingv1.NetworkPolicy, error) {
	var list networkingv1.NetworkPolicyList
	err := c.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}
