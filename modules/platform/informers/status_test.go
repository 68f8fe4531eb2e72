package informers

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestOnlyAFailureOfOneKindIsAProblem(t *testing.T) {
	pods := corev1.Resource("pods")
	for name, tc := range map[string]struct {
		err     error
		problem bool
	}{
		"no permission":                {apierrors.NewForbidden(pods, "", errors.New("no")), true},
		"no such API":                  {apierrors.NewNotFound(pods, ""), true},
		"a conversion webhook is down": {apierrors.NewInternalError(errors.New("no")), true},
		"an aggregated API is down":    {apierrors.NewServiceUnavailable("no"), true},
		"a broken connection":          {errors.New("connection refused"), false},
		"a busy server":                {apierrors.NewTooManyRequests("later", 1), false},
		"an expired version":           {apierrors.NewResourceExpired("too old"), false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				st := &status{kind: "Pod", hasSynced: func() bool { return true }}
				answers := make(chan error)
				source := st.observe(&toolscache.ListWatch{ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
					return nil, <-answers
				}})
				// Like a reflector, this lists until that succeeds.
				go func() {
					for {
						if _, err := source.ListWithContext(t.Context(), metav1.ListOptions{}); err == nil {
							return
						}
					}
				}()

				answers <- tc.err
				synctest.Wait()
				problem := st.problem()
				if (problem != nil) != tc.problem {
					t.Errorf("the problem is %v", problem)
				}
				if apierrors.IsNotFound(problem) {
					t.Error("a reader would take the problem for its object's absence")
				}
				answers <- nil
				synctest.Wait()
				if problem := st.problem(); problem != nil {
					t.Errorf("after a list that worked, the problem is %v", problem)
				}
			})
		})
	}
}

func TestAnInformerThatNeverLoadsBecomesAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := &status{kind: "Pod", created: time.Now(), hasSynced: func() bool { return false }}
		if !st.loading() || st.problem() != nil {
			t.Errorf("at first, loading is %t and the problem is %v", st.loading(), st.problem())
		}
		<-time.After(loadLimit + time.Second)
		if st.loading() || st.problem() == nil {
			t.Errorf("past the limit, loading is %t and the problem is %v", st.loading(), st.problem())
		}
	})
}

func TestAKindIsFilteredOnlyIfNoModuleNeedsAllOfIt(t *testing.T) {
	needs := []Needs{
		{Owned: []client.Object{&corev1.Secret{}, &corev1.Service{}}},
		{All: []client.Object{&corev1.Service{}}},
	}
	for kind, want := range map[client.Object]bool{&corev1.Secret{}: true, &corev1.Service{}: false, &corev1.Node{}: false} {
		if got := onlyOwned(needs, kind); got != want {
			t.Errorf("%T is filtered: %t, want %t", kind, got, want)
		}
	}
}
