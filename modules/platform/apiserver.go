package platform

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	// apiServerPatience ends before the chart's liveness probe would restart the replica.
	apiServerPatience = 30 * time.Second
	apiServerPoll     = 500 * time.Millisecond
)

// awaitAPIServer waits while the API server answers that it is not ready. To exit instead would put the pod into the kubelet's
// back-off just when it is needed. Any other failure, such as a wrong address or token, is returned at once.
func awaitAPIServer(ctx context.Context, server rest.Interface, log logr.Logger) (answer error) {
	_ = wait.PollUntilContextTimeout(ctx, apiServerPoll, apiServerPatience, true, func(ctx context.Context) (bool, error) {
		first := answer == nil
		answer = server.Get().AbsPath("/api").MaxRetries(0).Do(ctx).Error()
		if first && isStarting(answer) {
			log.Info("Waiting for the API server", "answer", answer.Error())
		}
		return !isStarting(answer), nil
	})
	return cmp.Or(ctx.Err(), answer)
}

// isStarting counts Forbidden too. Everyone may ask for discovery, except until the API server has read its roles.
func isStarting(answer error) bool {
	var status apierrors.APIStatus
	if !errors.As(answer, &status) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusForbidden || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}
