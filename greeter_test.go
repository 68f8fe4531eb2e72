package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// This file is a whole module, and the smallest example of one. It writes a greeting on every Node.

const greetingAnnotation = "example.com/greeting"

// The module panics on an object of each of these names, so that a test can show what a bug does.
const (
	breaksReconciler = "breaks-reconciler"
	breaksWebhook    = "breaks-webhook"
	breaksHandler    = "breaks-handler"
)

type greeterSettings struct {
	Greeting string `json:"greeting"`
}

func greeter() module.Module {
	return module.New(module.Spec[greeterSettings]{
		Name:     "greeter",
		Defaults: func() greeterSettings { return greeterSettings{Greeting: "hello"} },
		Validate: func(settings greeterSettings, path *field.Path) field.ErrorList {
			if settings.Greeting == "" {
				return field.ErrorList{field.Required(path.Child("greeting"), "")}
			}
			return nil
		},
		Permissions: func(greeterSettings) []rbacv1.PolicyRule {
			return []rbacv1.PolicyRule{permissions.Rule("", "nodes", "list watch patch")}
		},
		Webhooks: true,
		// lifecycle includes nodes.Module too.
		Daemon:   fx.Options(nodes.Module(), fx.Invoke(registerGreeter, registerBugs)),
		Commands: greeterCommands,
		Status:   greeterStatus,
	})
}

type greeterReconciler struct {
	fx.In

	Settings greeterSettings
	Nodes    nodes.Reader
	Client   clients.Cached
	Actions  actionlog.Log
}

func registerGreeter(r greeterReconciler, factory controllers.Factory) error {
	return factory.New("greeter", 1).For(&corev1.Node{}).Complete(r)
}

func (r greeterReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	panicOn(breaksReconciler, req.Name)
	node, err := r.Nodes.Get(ctx, req.Name)
	if err != nil || node.Annotations[greetingAnnotation] == r.Settings.Greeting {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, greetingAnnotation, r.Settings.Greeting)
	if err := r.Client.Patch(ctx, node, client.MergeFrom(before)); err != nil {
		return reconcile.Result{}, err
	}
	r.Actions.Record(node, "Greet", "it had no greeting")
	return reconcile.Result{}, nil
}

func greeterCommands(factory *kubeflags.Factory) []*cobra.Command {
	cmd := &cobra.Command{Use: "greet", Short: "Print the greeting"}
	flags := factory.Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := module.Connect(cmd.Context(), flags)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), config.Settings[greeterSettings](cluster.Config, "greeter").Greeting)
		return err
	}
	return []*cobra.Command{cmd}
}

func greeterStatus(ctx context.Context, cluster module.Cluster, settings greeterSettings, findings *module.Findings) error {
	var all corev1.NodeList
	if err := cluster.List(ctx, &all); err != nil {
		return err
	}
	findings.Notef("says %q to %d node(s)", settings.Greeting, len(all.Items))
	return nil
}

func registerBugs(hooks webhooks.Registry, view *informers.View) error {
	hooks.Register("/greeter", &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		panicOn(breaksWebhook, req.Name)
		return admission.Allowed("")
	})})
	informer, err := view.Informer(context.Background(), &corev1.Node{})
	if err != nil {
		return err
	}
	check := func(node *corev1.Node) { panicOn(breaksHandler, node.Name) }
	_, err = informer.AddEventHandler(informers.Handler(check, check))
	return err
}

func panicOn(trigger, name string) {
	if name == trigger {
		panic(trigger)
	}
}
