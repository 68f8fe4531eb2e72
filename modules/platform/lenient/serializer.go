package lenient

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Serializer makes a REST client decode one of the scheme's kinds leniently, in lists and in watches.
//
// The usual decoder reads each document twice, the first time only to learn its kind. A watch
// of topology reports brings hundreds a second, so this one first tries the kind that it expects.
func Serializer(scheme *runtime.Scheme, kind schema.GroupVersionKind) runtime.NegotiatedSerializer {
	return negotiator{NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(), scheme: scheme, kind: kind}
}

type negotiator struct {
	runtime.NegotiatedSerializer
	scheme *runtime.Scheme
	kind   schema.GroupVersionKind
}

func (n negotiator) SupportedMediaTypes() []runtime.SerializerInfo {
	formats := slices.Clone(n.NegotiatedSerializer.SupportedMediaTypes())
	for i, format := range formats {
		if format.MediaType == runtime.ContentTypeJSON {
			stream := *format.StreamSerializer
			stream.Serializer = eventDecoder{Serializer: stream.Serializer}
			formats[i].StreamSerializer = &stream
		}
	}
	return formats
}

func (n negotiator) DecoderToVersion(format runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return decoder{usual: n.NegotiatedSerializer.DecoderToVersion(format, version), scheme: n.scheme, kind: n.kind}
}

// eventDecoder decodes the frames of a watch, which have no kind.
type eventDecoder struct{ runtime.Serializer }

func (eventDecoder) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return into, new(metav1.SchemeGroupVersion.WithKind(metav1.WatchEventKind)), utiljson.Unmarshal(data, into)
}

type decoder struct {
	usual  runtime.Decoder
	scheme *runtime.Scheme
	kind   schema.GroupVersionKind
}

func (d decoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if into != nil {
		return d.usual.Decode(data, defaults, into)
	}
	expected, err := d.scheme.New(d.kind)
	if err == nil && decodeWhole(data, expected) == nil && expected.GetObjectKind().GroupVersionKind() == d.kind {
		return expected, &d.kind, nil
	}
	gvk, err := jsonserializer.DefaultMetaFactory.Interpret(data)
	if err != nil {
		return nil, nil, err
	}
	// An error arrives as a Status, whatever was asked for.
	if gvk.Kind == "Status" {
		return d.usual.Decode(data, defaults, nil)
	}
	obj, err := d.scheme.New(*gvk)
	if err != nil {
		return nil, gvk, err
	}
	return obj, gvk, decodeAny(data, obj)
}
