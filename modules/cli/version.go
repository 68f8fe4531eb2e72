package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/self"
)

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand() *cobra.Command {
	var format kubeflags.Format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			this := build{Version: self.Version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			return kubeflags.Print(format, cmd.OutOrStdout(), this, func(b build, out io.Writer) error {
				_, err := fmt.Fprintf(out, "keelson %s (%s, %s)\n", b.Version, b.Go, b.Platform)
				return err
			})
		},
	}
	format.Bind(cmd)
	return cmd
}
