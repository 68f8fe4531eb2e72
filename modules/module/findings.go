package module

import (
	"fmt"
	"strings"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Finding is one line of a report.
type Finding struct {
	Attention bool   `json:"attention"`
	Text      string `json:"text"`
}

// Findings is one module's part of "keelson status" or "keelson preflight".
type Findings []Finding

// Notef adds something that is good to know.
func (f *Findings) Notef(format string, args ...any) {
	*f = append(*f, Finding{Text: fmt.Sprintf(format, args...)})
}

// Alertf adds something that needs attention.
func (f *Findings) Alertf(format string, args ...any) {
	*f = append(*f, Finding{Attention: true, Text: fmt.Sprintf(format, args...)})
}

// NameOf puts the namespace, if there is one, before the name.
func NameOf(obj client.Object) string { return klog.KObj(obj).String() }

// TruncatedList joins the first few of a list for one line of a report.
func TruncatedList(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
