package informers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apiServer serves an empty list of pods to a real informer, unless it is told to fail.
type apiServer struct {
	streamsLists bool

	mu      sync.Mutex
	err     error
	watcher *watch.RaceFreeFakeWatcher
	// loaded is closed when a list may be answered.
	loaded chan struct{}
}

// answer makes requests fail with err, or work if that is nil, and ends the open watch.
func (s *apiServer) answer(err error, loaded chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	s.loaded = loaded
	if s.watcher != nil {
		s.watcher.Stop()
	}
}

func (s *apiServer) ListWithContext(context.Context, metav1.ListOptions) (runtime.Object, error) {
	s.mu.Lock()
	err, loaded := s.err, s.loaded
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	<-loaded
	return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil
}

func (s *apiServer) WatchWithContext(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	streamed := options.SendInitialEvents != nil
	if streamed && !s.streamsLists {
		return nil, apierrors.NewBadRequest("lists are not streamed")
	}
	watcher := watch.NewRaceFreeFake()
	s.watcher = watcher
	if streamed {
		go func(loaded chan struct{}) {
			<-loaded
			end := metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
			watcher.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: end})
		}(s.loaded)
	}
	return watcher, nil
}

func TestAFailureOfOneKindIsAProblemUntilItIsListedAgain(t *testing.T) {
	pods := corev1.Resource("pods")
	for name, tc := range map[string]struct {
		err     error
		problem bool
	}{
		"no permission":                   {apierrors.NewForbidden(pods, "", errors.New("no")), true},
		"no such API":                     {apierrors.NewNotFound(pods, ""), true},
		"an internal error":               {apierrors.NewInternalError(errors.New("no")), true},
		"an aggregated API is down":       {apierrors.NewServiceUnavailable("no"), true},
		"the server cannot load the kind": {apierrors.NewTooManyRequests("storage is (re)initializing", 1), true},
		"a broken connection":             {syscall.ECONNREFUSED, false},
	} {
		for _, streamsLists := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, with streamed lists %t", name, streamsLists), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					atOnce, later := make(chan struct{}), make(chan struct{})
					close(atOnce)
					server := &apiServer{streamsLists: streamsLists, loaded: atOnce}
					st := &status{kind: "Pod", created: time.Now()}
					informer := toolscache.NewSharedIndexInformer(st.observe(server), &corev1.Pod{}, 0, nil)
					st.hasSynced = informer.HasSynced
					// The default handler keeps a clock of its own, outside the test's.
					_ = informer.SetWatchErrorHandler(func(*toolscache.Reflector, error) {})
					go informer.RunWithContext(logr.NewContext(t.Context(), logr.Discard()))
					expect := func(when string, want bool) {
						<-time.After(90 * time.Second)
						problem := st.problem()
						if (problem != nil) != want {
							t.Errorf("%s, the problem is %v", when, problem)
						}
						if apierrors.IsNotFound(problem) {
							t.Error("a reader would take the problem for its object's absence")
						}
					}

					expect("at first", false)
					server.answer(tc.err, atOnce)
					expect("while requests fail", tc.problem)
					server.answer(nil, later)
					expect("while the objects are not yet listed again", tc.problem)
					close(later)
					expect("in the end", false)
				})
			})
		}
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
