package platform

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
)

// Operations is a module's part in "keelson status", "preflight" and "uninstall".
type Operations struct {
	Module string
	Types  func(*runtime.Scheme) error
	// Status starts with a line on the module as a whole.
	Status, Preflight func(context.Context, Inspection, *Findings) error
	// Leftovers plans the removal of what the module has put on others' objects.
	Leftovers func(context.Context, Inspection, *Removal) error
}

// Inspection is the cluster, read live with the user's own rights.
type Inspection struct {
	client.Client
	Discovery discovery.ServerVersionInterface
	Config    *config.Configuration
	// ConfigFault is why the installed configuration is invalid. Config then holds what could be read of it.
	ConfigFault error
	// StaleAfter is how late a topology report may be.
	StaleAfter time.Duration
}

// ListOptional finds nothing where the kind's CRD is absent.
func (in Inspection) ListOptional(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := in.List(ctx, list, options...); !meta.IsNoMatchError(err) {
		return err
	}
	return nil
}

// Lacks is true if the cluster is known not to serve the kind.
func (in Inspection) Lacks(kind schema.GroupVersionKind) bool {
	_, err := in.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return meta.IsNoMatchError(err)
}

// Deployed finds the Deployments of a name, in any namespace, that are not scaled to 0.
func (in Inspection) Deployed(ctx context.Context, name string) (found []string, _ error) {
	var all appsv1.DeploymentList
	err := in.List(ctx, &all, client.MatchingFields{"metadata.name": name})
	for _, d := range all.Items {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 {
			found = append(found, NameOf(&d))
		}
	}
	return found, err
}

// Finding is one line of a report.
type Finding struct {
	Attention bool   `json:"attention"`
	Text      string `json:"text"`
}

// Findings is a report on one part of keelson.
type Findings []Finding

// Notef adds something that is good to know.
func (f *Findings) Notef(format string, args ...any) {
	*f = append(*f, Finding{Text: fmt.Sprintf(format, args...)})
}

// Alertf adds something that needs attention.
func (f *Findings) Alertf(format string, args ...any) {
	*f = append(*f, Finding{Attention: true, Text: fmt.Sprintf(format, args...)})
}

// NameOf puts the namespace, if there is one, before the name.
func NameOf(obj client.Object) string { return klog.KObj(obj).String() }

// Some joins the first few of a list for one line of a report.
func Some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
