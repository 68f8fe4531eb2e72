package module

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// podPage is a PodList whose pods are still encoded. A client would decode all of them before it could
// ask for the next page, and the API server would be idle for that half of a command's time.
type podPage struct {
	metav1.ListMeta
	pods [][]byte
}

// readPodPages sends each page, and asks for the next at once.
func readPodPages(ctx context.Context, core rest.Interface, selector fields.Selector, pages chan<- podPage) error {
	options := metav1.ListOptions{FieldSelector: selector.String(), Limit: pageSize}
	// Each page is decoded from a copy, so one buffer serves for all.
	var body bytes.Buffer
	for {
		stream, err := core.Get().Resource("pods").VersionedParams(&options, scheme.ParameterCodec).
			SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
		if err != nil {
			return err
		}
		body.Reset()
		_, err = body.ReadFrom(stream)
		if err := errors.Join(err, stream.Close()); err != nil {
			return fmt.Errorf("read a list of pods: %w", err)
		}
		page, err := splitPodList(body.Bytes())
		if err != nil {
			return fmt.Errorf("decode a list of pods: %w", err)
		}
		pages <- page
		if page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}

func splitPodList(body []byte) (page podPage, err error) {
	// These are the numbers of the fields of every list.
	const metadata, item = 1, 2
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope); err != nil {
		return page, err
	}
	for rest := envelope.Raw; len(rest) > 0 && err == nil; {
		number, _, length := protowire.ConsumeField(rest)
		if length < 0 {
			return page, errors.New("it is cut short")
		}
		value, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(number):length])
		switch number {
		case metadata:
			err = page.Unmarshal(value)
		case item:
			page.pods = append(page.pods, value)
		}
		rest = rest[length:]
	}
	return page, err
}

func (p podPage) each(visit func(*corev1.Pod)) error {
	for _, encoded := range p.pods {
		pod := &corev1.Pod{}
		if err := pod.Unmarshal(encoded); err != nil {
			return fmt.Errorf("decode a pod: %w", err)
		}
		visit(pod)
	}
	return nil
}
