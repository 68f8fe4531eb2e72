package settings

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/validate"
)

// Validate checks all but the agents' handlers.
func (l Lifecycle) Validate(path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	validateLimit(errs, path.Child("maxUnhealthy"), l.MaxUnhealthy)
	validateLimit(errs, path.Child("maxUnhealthyPerZone"), l.MaxUnhealthyPerZone)
	probe := path.Child("kubeletProbe")
	errs.AtLeast(probe.Child("period"), l.KubeletProbe.Period, 100*time.Millisecond)
	errs.AtLeast(probe.Child("timeout"), l.KubeletProbe.Timeout, 100*time.Millisecond)
	validate.Require(errs, l.KubeletProbe.CAFile == "" || !l.KubeletProbe.InsecureSkipTLSVerify, probe.Child("caFile"), l.KubeletProbe.CAFile, "has no effect with insecureSkipTLSVerify")
	validate.Require(errs, l.TaintsPerSecond > 0, path.Child("taintsPerSecond"), l.TaintsPerSecond, "must be positive")
	validate.Require(errs, l.EvictionsPerSecond > 0, path.Child("evictionsPerSecond"), l.EvictionsPerSecond, "must be positive")
	errs.AtLeast(path.Child("coolDown"), l.CoolDown, 0)
	seen := sets.New[string]()
	for i, a := range l.Agents {
		at := path.Child("agents").Index(i)
		errs.Name(at.Child("name"), a.Name, validation.IsDNS1123Label)
		if seen.Has(a.Name) {
			errs.Add(field.Duplicate(at.Child("name"), a.Name))
		}
		seen.Insert(a.Name)
		errs.Name(at.Child("namespace"), a.Namespace, validation.IsDNS1123Label)
		if strings.TrimSpace(a.Selector) == "" {
			errs.Add(field.Required(at.Child("selector"), "an empty selector would take any pod for the agent"))
		}
		errs.Selector(at.Child("selector"), a.Selector)
		errs.Selector(at.Child("nodeSelector"), a.NodeSelector)
		errs.Selector(at.Child("evictSelector"), a.EvictSelector)
		validate.Require(errs, a.EvictSelector == "" || a.EvictAfter != nil, at.Child("evictSelector"), a.EvictSelector, "has no effect without evictAfter")
		for j, condition := range a.NodeConditions {
			errs.Name(at.Child("nodeConditions").Index(j).Child("type"), string(condition.Type), validation.IsQualifiedName)
			errs.OneOf(at.Child("nodeConditions").Index(j).Child("status"), string(condition.Status), "True", "False", "Unknown")
		}
		errs.AtLeast(at.Child("taintAfter"), a.TaintAfter, time.Millisecond)
		errs.AtLeast(at.Child("recoverAfter"), a.RecoverAfter, 0)
		errs.AtLeast(at.Child("startupGrace"), a.StartupGrace, 0)
		if a.EvictAfter != nil {
			validate.Require(errs, a.EvictAfter.Duration >= a.TaintAfter.Duration, at.Child("evictAfter"),
				a.EvictAfter.Duration.String(), "must be at least taintAfter, which is "+a.TaintAfter.Duration.String())
		}
	}
	return errs.List()
}

func validateLimit(errs *validate.Errors, path *field.Path, limit intstr.IntOrString) {
	n, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, false)
	validate.Require(errs, err == nil && n >= 0 && (limit.Type == intstr.Int || n <= 100), path, limit.String(), "must be a number of nodes, or from 0% to 100%")
}
