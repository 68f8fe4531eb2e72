package settings

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"github.com/keelson-io/keelson/config/validate"
	"github.com/keelson-io/keelson/modules/nodes"
)

// shortestProbeTime is the least that the probe's period and timeout may be.
const shortestProbeTime = 100 * time.Millisecond

// Validate checks everything except the agents' handlers.
func (l Lifecycle) Validate(path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	validateLimit(errs, path.Child("maxUnhealthy"), l.MaxUnhealthy)
	validateLimit(errs, path.Child("maxUnhealthyPerZone"), l.MaxUnhealthyPerZone)
	l.KubeletProbe.validate(errs, path.Child("kubeletProbe"))
	validateRate(errs, path.Child("taintsPerSecond"), l.TaintsPerSecond)
	validateRate(errs, path.Child("evictionsPerSecond"), l.EvictionsPerSecond)
	errs.AtLeast(path.Child("coolDown"), l.CoolDown, 0)
	names := sets.New[string]()
	for i, agent := range l.Agents {
		agentPath := path.Child("agents").Index(i)
		errs.Name(agentPath.Child("name"), agent.Name, validation.IsDNS1123Label)
		if names.Has(agent.Name) {
			errs.Add(field.Duplicate(agentPath.Child("name"), agent.Name))
		}
		names.Insert(agent.Name)
		agent.validateSelection(errs, agentPath)
		agent.validateTimes(errs, agentPath)
		agent.validateResources(errs, agentPath)
		agent.validateStartupTaint(errs, agentPath.Child("startupTaint"), l.Agents)
		if agent.Repair != nil {
			agent.Repair.validate(errs, agentPath.Child("repair"), l.Agents)
		}
	}
	return errs.List()
}

func validateLimit(errs *validate.Errors, path *field.Path, limit intstr.IntOrString) {
	value, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, false)
	overHundredPercent := limit.Type == intstr.String && value > 100
	if err != nil || value < 0 || overHundredPercent {
		errs.Add(field.Invalid(path, limit.String(), "must be a number of nodes, or from 0% to 100%"))
	}
}

func validateRate(errs *validate.Errors, path *field.Path, perSecond float64) {
	validate.Require(errs, perSecond > 0, path, perSecond, "must be positive")
}

func (p KubeletProbe) validate(errs *validate.Errors, path *field.Path) {
	errs.AtLeast(path.Child("period"), p.Period, shortestProbeTime)
	errs.AtLeast(path.Child("timeout"), p.Timeout, shortestProbeTime)
	if p.CAFile != "" && p.InsecureSkipTLSVerify {
		errs.Add(field.Invalid(path.Child("caFile"), p.CAFile, "has no effect with insecureSkipTLSVerify"))
	}
}

// validateSelection checks the keys that select pods, nodes and conditions.
func (a Agent) validateSelection(errs *validate.Errors, path *field.Path) {
	errs.Name(path.Child("namespace"), a.Namespace, validation.IsDNS1123Label)
	if strings.TrimSpace(a.Selector) == "" {
		errs.Add(field.Required(path.Child("selector"), "an empty selector would take any pod for the agent"))
	}
	errs.Selector(path.Child("selector"), a.Selector)
	errs.Selector(path.Child("nodeSelector"), a.NodeSelector)
	errs.Selector(path.Child("evictSelector"), a.EvictSelector)
	if a.EvictSelector != "" && a.EvictAfter == nil {
		errs.Add(field.Invalid(path.Child("evictSelector"), a.EvictSelector, "has no effect without evictAfter"))
	}
	for i, condition := range a.NodeConditions {
		conditionPath := path.Child("nodeConditions").Index(i)
		errs.Name(conditionPath.Child("type"), string(condition.Type), validation.IsQualifiedName)
		errs.OneOf(conditionPath.Child("status"), string(condition.Status), "True", "False", "Unknown")
	}
}

func (a Agent) validateTimes(errs *validate.Errors, path *field.Path) {
	errs.AtLeast(path.Child("taintAfter"), a.TaintAfter, time.Millisecond)
	errs.AtLeast(path.Child("recoverAfter"), a.RecoverAfter, 0)
	errs.AtLeast(path.Child("startupGrace"), a.StartupGrace, 0)
	if a.EvictAfter != nil && a.EvictAfter.Duration < a.TaintAfter.Duration {
		errs.Add(field.Invalid(path.Child("evictAfter"), a.EvictAfter.Duration.String(),
			"must be at least taintAfter, which is "+a.TaintAfter.Duration.String()))
	}
}

func (a Agent) validateResources(errs *validate.Errors, path *field.Path) {
	for i, name := range a.Devices {
		validate.Require(errs, corehelper.IsExtendedResourceName(name), path.Child("devices").Index(i), name,
			"must be an extended resource, such as nvidia.com/gpu")
	}
	for i, name := range a.EvictRequesting {
		errs.Name(path.Child("evictRequesting").Index(i), string(name), validation.IsQualifiedName)
	}
	if len(a.EvictRequesting) > 0 && a.EvictAfter == nil {
		errs.Add(field.Invalid(path.Child("evictRequesting"), a.EvictRequesting, "has no effect without evictAfter"))
	}
}

// validateStartupTaint refuses the taints that Kubernetes and keelson add themselves, since the start-up taint is lifted whenever it is seen.
func (a Agent) validateStartupTaint(errs *validate.Errors, path *field.Path, agents []Agent) {
	if a.StartupTaint == "" {
		return
	}
	errs.Name(path, a.StartupTaint, validation.IsQualifiedName)
	prefix, _, _ := strings.Cut(a.StartupTaint, "/")
	reserved := prefix == "node.kubernetes.io" || prefix == "node.cloudprovider.kubernetes.io" || a.StartupTaint == nodes.AgentTaintKey
	validate.Require(errs, !reserved, path, a.StartupTaint, "must be a key of your own, which nothing else adds")
	// One agent would open the node before it had the label that brings in the other.
	differs := func(other Agent) bool {
		return other.StartupTaint == a.StartupTaint && other.NodeSelector != a.NodeSelector
	}
	validate.Require(errs, !slices.ContainsFunc(agents, differs), path, a.StartupTaint, "may be shared only by agents with the same nodeSelector")
}

// maxRestarts is far more than could help.
const maxRestarts = 100

func (r Repair) validate(errs *validate.Errors, path *field.Path, agents []Agent) {
	errs.AtLeast(path.Child("after"), r.After, time.Millisecond)
	validate.Require(errs, r.Restarts >= 0 && r.Restarts <= maxRestarts, path.Child("restarts"), r.Restarts, "must be from 0 to 100")
	if r.Condition == "" {
		validate.Require(errs, r.Restarts != 0, path.Child("restarts"), r.Restarts, "must not be 0 unless there is a condition")
		return
	}
	path = path.Child("condition")
	errs.Name(path, string(r.Condition), validation.IsQualifiedName)
	kubelets := []corev1.NodeConditionType{
		corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
	}
	validate.Require(errs, !slices.Contains(kubelets, r.Condition), path, r.Condition, "is one of Kubernetes' own conditions")
	watched := slices.ContainsFunc(agents, func(a Agent) bool {
		return slices.ContainsFunc(a.NodeConditions, func(c NodeCondition) bool { return c.Type == r.Condition })
	})
	validate.Require(errs, !watched, path, r.Condition, "is among an agent's nodeConditions, so the node would never recover")
}
