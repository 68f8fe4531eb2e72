package kubescheduler

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
)

// These tests fail when Kubernetes changes in a way that would otherwise go unnoticed. doc.go says what to do then.

func emptyInformer(kind client.Object) (toolscache.SharedIndexInformer, error) {
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, kind, 0, toolscache.Indexers{}), nil
}

func TestKubeSchedulerReadsOnlySharedInformers(t *testing.T) {
	profiles, tracker := defaultProfiles(t)
	scheduler, err := New(t.Context(), Options{
		Client:    fake.NewClientset(),
		Informers: emptyInformer,
		Profiles:  profiles,
		Tracker:   tracker,
		Gangs:     gangs.NewRegistry(profiles.Has, clock.RealClock{}),
	})
	if err != nil {
		t.Fatal(err)
	}

	// This shows that the check can fail.
	scheduler.informers.Batch().V1().Jobs().Informer()
	if err := scheduler.informers.check(); err == nil || !strings.Contains(err.Error(), "Job") {
		t.Errorf("with an informer of a group that is not overridden, the check gives %v", err)
	}
}

func sourceDir(t *testing.T, importPath string) string {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-find", "-f", "{{.Dir}}", importPath).Output()
	if err != nil {
		t.Fatalf("find %s: %v", importPath, err)
	}
	return strings.TrimSpace(string(dir))
}

func parse(t *testing.T, path string) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// digestOf leaves out comments and white space.
func digestOf(t *testing.T, file *ast.File, function string) string {
	t.Helper()
	for _, declaration := range file.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok && f.Name.Name == function {
			var text strings.Builder
			if err := printer.Fprint(&text, token.NewFileSet(), f); err != nil {
				t.Fatal(err)
			}
			return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(strings.Fields(text.String()), ""))))
		}
	}
	return "absent"
}

func TestUpstreamFunctionsAreAsReviewed(t *testing.T) {
	const (
		frameworkRuntime = "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
		kubeScheduler    = "k8s.io/kubernetes/pkg/scheduler"
		skipped          = "with no nominated pods, it must do nothing but call RunFilterPlugins"
	)
	for _, reviewed := range []struct{ importPath, file, function, digest, reliedOn string }{
		{frameworkRuntime, "framework.go", "RunFilterPluginsWithNominatedPods", "553c031e8f51", skipped},
		{frameworkRuntime, "framework.go", "addGENominatedPods", "4d20c4e30674", skipped},
		{frameworkRuntime, "framework.go", "normalizeScores", "bc05d59ceebb", "a total must be the sum of the weighted scores"},
		{kubeScheduler, "schedule_one.go", "findNodesThatFitPod", "19bfd283d1be", "it must ask for a hint after PreFilter, and filter the hinted node"},
		{kubeScheduler, "schedule_one.go", "updatePod", "3d94b0ccb31c", "it must call only PatchPodStatus of an APICacher, with one condition"},
		{"k8s.io/client-go/tools/pager", "pager.go", "list", "bc3b6a892389", "it must follow Continue, and ask for a whole list only after ResourceExpired"},
	} {
		file := parse(t, filepath.Join(sourceDir(t, reviewed.importPath), reviewed.file))
		if got := digestOf(t, file, reviewed.function); got != reviewed.digest {
			t.Errorf("%s in %s has changed: %s. If that still holds, set its digest to %s",
				reviewed.function, reviewed.importPath, reviewed.reliedOn, got)
		}
	}
}

// trimmedFields names the fields of a bound pod that the cache empties, as platform/informers does.
func trimmedFields() sets.Set[string] {
	fields := sets.New("EphemeralContainers", "EphemeralContainerStatuses",
		"EmptyDir", "ConfigMap", "Secret", "Projected", "DownwardAPI", "HostPath",
		"PodInitialized", "ContainersReady", "PodReadyToStartContainers")
	for _, of := range []reflect.Type{reflect.TypeFor[corev1.Container](), reflect.TypeFor[corev1.ContainerStatus]()} {
		for field := range of.Fields() {
			fields.Insert(field.Name)
		}
	}
	return fields.Delete("Name", "Ports", "Resources", "RestartPolicy", "AllocatedResources")
}

func TestKubeSchedulerReadsNoTrimmedFieldOfAPod(t *testing.T) {
	trimmed := trimmedFields()
	mentions := sets.New[string]()
	readers := []string{"k8s.io/kubernetes/pkg/scheduler", "k8s.io/component-helpers/resource", "k8s.io/component-helpers/nodedeclaredfeatures"}
	for _, importPath := range readers {
		root := sourceDir(t, importPath)
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			name := strings.TrimPrefix(path, filepath.Dir(root)+"/")
			if err != nil || !strings.HasSuffix(name, ".go") || strings.Contains(name, "test") {
				return err
			}
			for node := range ast.Preorder(parse(t, path)) {
				if selector, ok := node.(*ast.SelectorExpr); ok && trimmed.Has(selector.Sel.Name) {
					mentions.Insert(filepath.Dir(name) + " " + selector.Sel.Name)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	reviewed := []string{
		// These are read only of the pod that is being placed, which keeps them.
		"scheduler/framework/plugins/imagelocality Image",
		"nodedeclaredfeatures/features/restartallcontainers RestartPolicyRules",
		"nodedeclaredfeatures/features/volumebindmountoptions EphemeralContainers",
		// That pod keeps the mounts that have options.
		"nodedeclaredfeatures/features/volumebindmountoptions VolumeMounts",
		// Only the API server asks this, about a resize.
		"nodedeclaredfeatures/features/inplacepodresize EmptyDir",
		// The search goes by name, and these are a plugin's arguments.
		"scheduler Args",
		"scheduler/apis/config Args",
		"scheduler/apis/config/v1 Args",
		"scheduler/apis/config/validation Args",
		"scheduler/framework/runtime Args",
		"scheduler/profile Args",
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(reviewed)), sets.List(mentions)); diff != "" {
		t.Errorf("mentions of trimmed fields (-reviewed +now):\n%s", diff)
	}
}
