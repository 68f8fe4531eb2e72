package permissions

import (
	"errors"
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/typed/authorization/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keelson-io/keelson/modules/platform/health"
)

// apiServer lists the rules that it is given, and also allows one resource that it cannot list.
type apiServer struct {
	verbsOnPods []string
	unlisted    string
	err         error
}

func (s *apiServer) answer(action clienttesting.Action) (bool, runtime.Object, error) {
	question := action.(clienttesting.CreateAction).GetObject()
	switch review := question.(type) {
	case *authorizationv1.SelfSubjectRulesReview:
		review.Status.ResourceRules = []authorizationv1.ResourceRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: s.verbsOnPods}}
	case *authorizationv1.SelfSubjectAccessReview:
		review.Status.Allowed = review.Spec.ResourceAttributes.Resource+"/"+review.Spec.ResourceAttributes.Subresource == s.unlisted
	}
	return true, question, s.err
}

func TestAModuleIsDegradedWhileItLacksAPermission(t *testing.T) {
	server := &apiServer{}
	requests := &clienttesting.Fake{}
	requests.AddReactor("create", "*", server.answer)
	checker := NewChecker(&fake.FakeAuthorizationV1{Fake: requests})
	var reader, evictor health.Module
	checker.For(&reader).Add(Rule("", "pods", "list"))
	checker.For(&evictor).Add(Rule("", "pods", "list"), Rule("", "pods/eviction", "create"))

	const lacksEviction = "keelson's service account may not create pods/eviction"
	down := errors.New("down")
	for _, step := range []struct {
		when            string
		server          apiServer
		reader, evictor string
	}{
		{"before any answer", apiServer{err: down}, "cannot check its permissions: down", "cannot check its permissions: down"},
		{"one is missing", apiServer{verbsOnPods: []string{"*"}}, "<nil>", lacksEviction},
		{"the API server is down", apiServer{err: down}, "<nil>", lacksEviction},
		{"another authorizer allows it", apiServer{verbsOnPods: []string{"list"}, unlisted: "pods/eviction"}, "<nil>", "<nil>"},
	} {
		*server = step.server
		checker.checkAll(t.Context())
		if got := fmt.Sprint(reader.Degraded()); got != step.reader {
			t.Errorf("%s: the module that reads has %q, want %q", step.when, got, step.reader)
		}
		if got := fmt.Sprint(evictor.Degraded()); got != step.evictor {
			t.Errorf("%s: the module that evicts has %q, want %q", step.when, got, step.evictor)
		}
	}
}
