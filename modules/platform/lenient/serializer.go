package lenient

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
)

// Serializer makes a REST client decode the scheme's types leniently, in lists and in watches.
func Serializer(scheme *runtime.Scheme) runtime.NegotiatedSerializer {
	return negotiator{NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(), scheme: scheme}
}

type negotiator struct {
	runtime.NegotiatedSerializer
	scheme *runtime.Scheme
}

func (n negotiator) DecoderToVersion(format runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return decoder{usual: n.NegotiatedSerializer.DecoderToVersion(format, version), scheme: n.scheme}
}

type decoder struct {
	usual  runtime.Decoder
	scheme *runtime.Scheme
}

func (d decoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	gvk, err := jsonserializer.DefaultMetaFactory.Interpret(data)
	if err != nil {
		return nil, nil, err
	}
	// An error arrives as a Status, whatever was asked for.
	if gvk.Kind == "Status" || into != nil {
		return d.usual.Decode(data, defaults, into)
	}
	obj, err := d.scheme.New(*gvk)
	if err != nil {
		return nil, gvk, err
	}
	return obj, gvk, decodeAny(data, obj)
}
