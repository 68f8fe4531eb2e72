package command

import (
	"testing"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
)

func TestCredentialsHaveTheTokenThatRayUses(t *testing.T) {
	const mode = "{name: RAY_AUTH_MODE, value: token}, "
	fromKey := func(key string) string {
		return "{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: mine, key: " + key + "}}}"
	}
	read := func(secret string) (map[string][]byte, error) {
		return map[string][]byte{"auth_token": []byte(secret + "/auth_token"), "other": []byte(secret + "/other")}, nil
	}
	for _, tc := range []struct{ env, want string }{
		{env: "", want: "demo/auth_token"},
		{env: fromKey("auth_token"), want: "mine/auth_token"},
		{env: mode + fromKey("other"), want: "mine/other"},
		{env: mode + "{name: RAY_AUTH_TOKEN, value: literal}", want: "literal"},
		{env: mode + "{name: RAY_AUTH_TOKEN_PATH, value: /file}", want: ""},
		{env: mode + "{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'true'}", want: ""},
		{env: "{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'false'}", want: "demo/auth_token"},
	} {
		cluster := ct.Decode(ct.Create(t, ct.Config(), ct.WithEnv(tc.env)))
		ct.Expect(t, "the token with "+tc.env, string(ct.Must(readToken(cluster, read))), tc.want)
	}
}
