package config

import (
	"net"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/leaderelection"

	"github.com/keelson-io/keelson/config/validate"
)

// Validate returns every error of a decoded configuration. A module that is off is checked too.
func (c *Configuration) Validate() field.ErrorList {
	errs := &validate.Errors{}
	errs.OneOf(field.NewPath("apiVersion"), c.APIVersion, APIVersion)
	errs.OneOf(field.NewPath("kind"), c.Kind, Kind)
	errs.Name(field.NewPath("namespace"), c.Namespace, validation.IsDNS1123Label)
	c.Log.validate(errs, field.NewPath("log"))
	c.Client.validate(errs, field.NewPath("client"))
	c.LeaderElection.validate(errs, field.NewPath("leaderElection"))
	c.Metrics.validate(errs, field.NewPath("metrics"))
	c.Health.validate(errs, field.NewPath("health"))
	c.Webhook.validate(errs, field.NewPath("webhook"))

	served := c.Modules.Enabled().WithWebhooks().Names()
	validate.Require(errs, !c.Webhook.Off() || len(served) == 0, field.NewPath("webhook", "bindAddress"),
		c.Webhook.BindAddress, "cannot be off while these modules are on: "+strings.Join(served, ", "))

	for _, section := range c.Modules {
		errs.Add(section.validate(field.NewPath("modules", section.Name))...)
	}
	return errs.List()
}

func (l Log) validate(errs *validate.Errors, path *field.Path) {
	errs.OneOf(path.Child("format"), l.Format, "json", "text")
	validate.Require(errs, l.Verbosity >= 0 && l.Verbosity <= 6, path.Child("verbosity"), l.Verbosity, "must be from 0 to 6")
}

func (c Client) validate(errs *validate.Errors, path *field.Path) {
	validate.Require(errs, c.QPS >= 0, path.Child("qps"), c.QPS, "must not be negative")
	unlimited := c.QPS <= 0 && c.Burst == 0
	validate.Require(errs, unlimited || c.Burst > 0, path.Child("burst"), c.Burst, "must be positive when qps is set")
}

func (l Listener) validate(errs *validate.Errors, path *field.Path) {
	_, port, err := net.SplitHostPort(l.BindAddress)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	validate.Require(errs, err == nil || l.Off(), path.Child("bindAddress"), l.BindAddress, "must be host:port or :port, or 0 for off")
}

func (l LeaderElection) validate(errs *validate.Errors, path *field.Path) {
	errs.AtLeast(path.Child("retryPeriod"), l.RetryPeriod, 100*time.Millisecond)
	validate.Require(errs, float64(l.RenewDeadline.Duration) > leaderelection.JitterFactor*float64(l.RetryPeriod.Duration),
		path.Child("renewDeadline"), l.RenewDeadline.Duration.String(), "must be more than 1.2 times retryPeriod")
	// The Lease stores whole seconds.
	validate.Require(errs, l.LeaseDuration.Truncate(time.Second) > l.RenewDeadline.Duration,
		path.Child("leaseDuration"), l.LeaseDuration.Duration.String(), "must, in whole seconds, be more than renewDeadline")
}
