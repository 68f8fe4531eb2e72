package module

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

// podPage is a PodList whose pods are still encoded. A client would decode all of them before it could
// ask for the next page, and the API server would be idle for that half of a command's time.
type podPage struct {
	metav1.ListMeta
	// pods are parts of body.
	pods [][]byte
	body *bytes.Buffer
}

// readPodPages sends each page, and asks for the next at once. It takes each body from buffers.
func readPodPages(ctx context.Context, core rest.Interface, selector fields.Selector, buffers *sync.Pool, pages chan<- podPage) error {
	options := metav1.ListOptions{FieldSelector: selector.String()}
	read := 0
	for {
		// For each page, the API server walks all the pods that are left. So the pages of a long list grow.
		options.Limit = int64(max(pageSize, read/40))
		stream, err := core.Get().Resource("pods").VersionedParams(&options, scheme.ParameterCodec).
			SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
		if err != nil {
			return err
		}
		body := buffers.Get().(*bytes.Buffer)
		body.Reset()
		_, err = body.ReadFrom(stream)
		if err := errors.Join(err, stream.Close()); err != nil {
			return fmt.Errorf("read a list of pods: %w", err)
		}
		page, err := splitPodList(body.Bytes())
		if err != nil {
			return fmt.Errorf("decode a list of pods: %w", err)
		}
		page.body = body
		read += len(page.pods)
		pages <- page
		if page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}

func splitPodList(body []byte) (page podPage, _ error) {
	// These are the numbers of the fields of every list.
	const metadata, item = 1, 2
	list, err := unwrap(body)
	if err != nil {
		return page, err
	}
	err = eachField(list, func(f wireField) (err error) {
		switch f.number {
		case metadata:
			err = page.Unmarshal(f.message())
		case item:
			page.pods = append(page.pods, f.message())
		}
		return err
	})
	return page, err
}

// each gives visit pods that are trimmed.
func (p podPage) each(trimmer *informers.PodTrimmer, visit func(*corev1.Pod)) error {
	// Trimming replaces these two lists, so all pods can be decoded into the same ones.
	volumes := make([]corev1.Volume, 0, 16)
	conditions := make([]corev1.PodCondition, 0, 16)
	decoder := newPodDecoder()
	for _, encoded := range p.pods {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Volumes: volumes}, Status: corev1.PodStatus{Conditions: conditions}}
		if err := decoder.decode(encoded, pod); err != nil {
			return fmt.Errorf("decode a pod: %w", err)
		}
		trimmer.Trim(pod)
		visit(pod)
	}
	return nil
}
