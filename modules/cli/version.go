package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/modules/platform"
)

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Version prints what this binary is.
func Version() *cobra.Command {
	var format platform.Format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			this := build{platform.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return platform.Print(format, cmd.OutOrStdout(), this, func(b build, out io.Writer) error {
				_, err := fmt.Fprintf(out, "keelson %s (%s, %s)\n", b.Version, b.Go, b.Platform)
				return err
			})
		},
	}
	format.Bind(cmd)
	return cmd
}
