package module

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// wireField is one field of a protobuf message, still encoded.
type wireField struct {
	number protowire.Number
	// encoded starts with the field's tag.
	encoded []byte
}

// message is the content of a field that holds a message.
func (f wireField) message() []byte {
	content, _ := protowire.ConsumeBytes(f.encoded[protowire.SizeTag(f.number):])
	return content
}

func eachField(message []byte, visit func(wireField) error) error {
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return errors.New("it is cut short")
		}
		if err := visit(wireField{number: number, encoded: message[:length]}); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}

// unwrap returns the object in an answer of the API server. Kubernetes' own decoder would copy it.
func unwrap(body []byte) (object []byte, _ error) {
	// This is the number of the field Raw of runtime.Unknown.
	const raw = 2
	envelope, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !isProtobuf {
		return nil, errors.New("it is not protobuf")
	}
	err := eachField(envelope, func(f wireField) error {
		if f.number == raw {
			object = f.message()
		}
		return nil
	})
	return object, err
}

// wireFields names fields of a message. A nil entry stands for a whole field, and any other for parts of one.
type wireFields map[protowire.Number]wireFields

// appendRest appends a message without the fields.
func (w wireFields) appendRest(out, message []byte) ([]byte, error) {
	return w.appendPart(out, message, false)
}

// appendOnly appends a message with nothing but the fields.
func (w wireFields) appendOnly(out, message []byte) ([]byte, error) {
	return w.appendPart(out, message, true)
}

func (w wireFields) appendPart(out, message []byte, wantNamed bool) ([]byte, error) {
	err := eachField(message, func(f wireField) (err error) {
		parts, named := w[f.number]
		switch {
		case parts != nil:
			out = protowire.AppendTag(out, f.number, protowire.BytesType)
			start := len(out)
			out, err = parts.appendPart(out, f.message(), wantNamed)
			length := protowire.AppendVarint(make([]byte, 0, binary.MaxVarintLen64), uint64(len(out)-start))
			out = slices.Insert(out, start, length...)
		case named == wantNamed:
			out = append(out, f.encoded...)
		}
		return err
	})
	return out, err
}
