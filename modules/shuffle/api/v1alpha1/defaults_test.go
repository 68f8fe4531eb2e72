package v1alpha1

import (
	"math"
	"testing"
)

func TestAnInvalidCountCannotMakeKeelsonReadBillionsOfDeployments(t *testing.T) {
	config := CoordinatorConfig{Count: new(int32(math.MaxInt32))}
	if got := config.Deployments(); got != MaxCoordinators {
		t.Errorf("it would read %d", got)
	}
}
