// Package telemetry sets up the log, and serves metrics.
package telemetry

import (
	"flag"
	"io"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson-io/keelson/config"
)

// SetUpLogging makes the process's logger and sends the libraries' logs to it.
func SetUpLogging(cfg config.Log, out io.Writer) (logr.Logger, error) {
	options := &slog.HandlerOptions{Level: slog.Level(-cfg.Verbosity)}
	var handler slog.Handler = slog.NewJSONHandler(out, options)
	if cfg.Format == "text" {
		handler = slog.NewTextHandler(out, options)
	}
	log := logr.FromSlogHandler(handler)
	ctrllog.SetLogger(log)
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	return log, flags.Set("v", strconv.Itoa(cfg.Verbosity))
}
