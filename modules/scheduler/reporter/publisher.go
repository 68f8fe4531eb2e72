package reporter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
)

// heartbeat is how often a report that has not changed is written.
const heartbeat = time.Minute

var errForeignReport = errors.New("another exporter has written the node's report; once that exporter is gone, delete the report")

// publisher writes one node's report, unless another exporter has.
type publisher struct {
	reports dynamic.ResourceInterface
	getNode func(context.Context) (*corev1.Node, error)

	// stored is the metadata of the report in the API. It is nil until that has been read, and after any error.
	stored    *metav1.ObjectMeta
	written   *nrt.NodeResourceTopology
	writtenAt time.Time
}

func (p *publisher) publish(ctx context.Context, current *nrt.NodeResourceTopology, now time.Time) error {
	if p.stored != nil && now.Sub(p.writtenAt) < heartbeat && equality.Semantic.DeepEqual(current, p.written) {
		return nil
	}
	stored := p.stored
	p.stored = nil
	if stored == nil {
		var err error
		stored, err = p.readStored(ctx, current.Name)
		if err != nil {
			return err
		}
	}
	next := *current
	next.ObjectMeta = *stored
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, facts.HeartbeatAnnotation, now.UTC().Format(time.RFC3339))
	version, err := p.write(ctx, &next)
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	next.ResourceVersion = version
	p.stored = &next.ObjectMeta
	p.written = current
	p.writtenAt = now
	return nil
}

// readStored returns the metadata for a new report if there is none.
func (p *publisher) readStored(ctx context.Context, name string) (*metav1.ObjectMeta, error) {
	stored, err := p.reports.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		node, err := p.getNode(ctx)
		if err != nil {
			return nil, err
		}
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
		return &metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the report: %w", err)
	}
	data, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var decoded nrt.NodeResourceTopology
	if err := report.Unmarshal(data, &decoded); err != nil || (len(decoded.Zones) > 0 && !facts.IsOurs(&decoded)) {
		return nil, errForeignReport
	}
	decoded.ManagedFields = nil
	return &decoded.ObjectMeta, nil
}

// write fails if anyone else has written the report since its resource version.
// It also fails if the CRD lacks one of our fields, which the API server would otherwise drop.
func (p *publisher) write(ctx context.Context, next *nrt.NodeResourceTopology) (version string, _ error) {
	data, err := json.Marshal(next)
	if err != nil {
		return "", err
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return "", err
	}
	if next.ResourceVersion == "" {
		object, err = p.reports.Create(ctx, object, metav1.CreateOptions{FieldManager: facts.ReporterName, FieldValidation: metav1.FieldValidationStrict})
	} else {
		object, err = p.reports.Update(ctx, object, metav1.UpdateOptions{FieldManager: facts.ReporterName, FieldValidation: metav1.FieldValidationStrict})
	}
	if err != nil {
		return "", err
	}
	return object.GetResourceVersion(), nil
}
