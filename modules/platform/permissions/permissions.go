// Package permissions checks that keelson has the RBAC permissions that each module needs.
//
// A refused request would show a missing permission too, but only on the leader, and only once some object has
// already gone without. Every replica must know beforehand, since every replica answers admission requests.
package permissions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/keelson-io/keelson/modules/platform/health"
)

const (
	checkPeriod = 10 * time.Second
	// retryPeriod applies while something is missing.
	retryPeriod = 2 * time.Second
	// noNamespace is not a valid name, so no RoleBinding applies in it and a review shows only cluster-wide rules.
	noNamespace = "keelson.cluster-wide"
)

// Rule allows verbs on resources of one API group, in every namespace. Both lists are separated by spaces.
func Rule(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups:     []string{group},
		Resources:     strings.Fields(resources),
		Verbs:         strings.Fields(verbs),
		ResourceNames: names,
	}
}

// Checker asks the API server what keelson may do. While nothing is missing, that takes one request for all modules.
type Checker struct {
	reviews authorizationclient.AuthorizationV1Interface
	modules []*Needed
}

// NewChecker returns a Checker. The client must work on a follower.
func NewChecker(reviews authorizationclient.AuthorizationV1Interface) *Checker {
	return &Checker{reviews: reviews}
}

// Needed is the permissions that one module needs.
type Needed struct {
	mu    sync.Mutex
	rules []rbacv1.PolicyRule
	state health.State
}

// For returns the needs of a module, which is degraded while one is not met. Call it before Run.
func (c *Checker) For(module *health.Module) *Needed {
	needed := &Needed{state: health.State{Starting: true}}
	c.modules = append(c.modules, needed)
	module.AddSource(needed.health)
	return needed
}

// Add adds rules, at any time.
func (n *Needed) Add(rules ...rbacv1.PolicyRule) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules = append(n.rules, rules...)
}

func (n *Needed) list() []rbacv1.PolicyRule {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.rules
}

func (n *Needed) health() health.State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

func (n *Needed) record(missing []string, checkErr error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case checkErr != nil && n.state.Starting:
		n.state.Problems = []string{"cannot check its permissions: " + checkErr.Error()}
	case checkErr != nil:
		// The last answer stands. An API server that does not answer has not taken a permission away.
	case len(missing) > 0:
		n.state = health.State{Problems: []string{"keelson's service account may not " + strings.Join(missing, ", ")}}
	default:
		n.state = health.State{}
	}
}

// Run checks until the context ends.
func (c *Checker) Run(ctx context.Context) error {
	for len(c.modules) > 0 {
		pause := retryPeriod
		if c.checkAll(ctx) {
			pause = checkPeriod
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
	return nil
}

// checkAll reports whether every module has all that it needs.
func (c *Checker) checkAll(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, checkPeriod)
	defer cancel()
	granted, listErr := c.grantedRules(ctx)
	allMet := listErr == nil
	for _, module := range c.modules {
		if listErr != nil {
			module.record(nil, listErr)
			continue
		}
		missing, err := c.missing(ctx, granted, module.list())
		module.record(missing, err)
		if err != nil || len(missing) > 0 {
			allMet = false
		}
	}
	return allMet
}

func (c *Checker) grantedRules(ctx context.Context) ([]rbacv1.PolicyRule, error) {
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: noNamespace}}
	answer, err := c.reviews.SelfSubjectRulesReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	var rules []rbacv1.PolicyRule
	for _, r := range answer.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
	}
	return rules, nil
}

// missing returns what is needed and refused, such as "create ingresses.networking.k8s.io".
func (c *Checker) missing(ctx context.Context, granted, needed []rbacv1.PolicyRule) ([]string, error) {
	var missing []string
	// Each of these rules has one verb and one resource.
	_, unlisted := rbacvalidation.Covers(granted, needed)
	for _, rule := range unlisted {
		// An authorizer other than RBAC may allow what it cannot list.
		allowed, err := c.allows(ctx, rule)
		if err != nil {
			return nil, err
		}
		if !allowed {
			resource := schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}
			missing = append(missing, strings.Join(slices.Concat(rule.Verbs, []string{resource.String()}, rule.ResourceNames), " "))
		}
	}
	return missing, nil
}

func (c *Checker) allows(ctx context.Context, rule rbacv1.PolicyRule) (bool, error) {
	request := &authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0]}
	request.Resource, request.Subresource, _ = strings.Cut(rule.Resources[0], "/")
	if len(rule.ResourceNames) > 0 {
		request.Name = rule.ResourceNames[0]
	}
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: request}}
	answer, err := c.reviews.SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("ask about %s: %w", request.Resource, err)
	}
	return answer.Status.Allowed, nil
}
