package exclusion

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestTheExclusionFileKeepsWhatIsNotOurs(t *testing.T) {
	const users = "# mine\n192.0.2.9-19997"
	drained := withBlock(users+"\n192.0.2.8:19997", sets.New("b", "a"), 4)
	shuffletest.Expect(t, "during drains", drained, users+"\n"+blockStart+"\na\nb\nkeelson-padding-1\n"+blockEnd+"\n")
	shuffletest.Expect(t, "after them", withBlock(drained, nil, 0), users+"\n")
	shuffletest.Expect(t, "with nothing to change", withBlock(users, nil, 0), users)
}

func TestEntriesAreCountedAsACoordinatorCountsThem(t *testing.T) {
	for file, want := range map[string][]string{
		"a\r\n\r\n b \r\n  # c\ra": {"a", "b"},
		" \n\t\na":                 {"", "a"},
		"\ufeff# c\na\u00a0":       {"a\u00a0", "\ufeff# c"},
	} {
		shuffletest.Expect(t, fmt.Sprintf("the entries of %q", file), sets.List(entriesOf(file)), want)
	}
}

// Each coordinator reads the versions of the file in order, however late, and may skip some.
func TestOnlyACoordinatorWithTheLatestFileConfirms(t *testing.T) {
	const key = "exclude"
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		configMap := &corev1.ConfigMap{Data: map[string]string{key: "mine\n"}}
		versions, read := []sets.Set[string]{entriesOf(configMap.Data[key])}, []int{0, 0}
		ids := sets.New[string]()
		pass := func() {
			states := make(observed.Coordinators, len(read))
			for i, version := range read {
				states[i].View.Exclusions = len(versions[version])
			}
			Set(configMap, key, ids, states, time.Now())
			if latest := entriesOf(configMap.Data[key]); !latest.Equal(versions[len(versions)-1]) {
				versions = append(versions, latest)
			}
			file := Read(configMap, key)
			shuffletest.Expect(t, "our IDs", sets.List(file.DrainingIDs), sets.List(ids))
			for i, state := range states {
				if len(ids) > 0 && file.ReadBy(state) != (read[i] == len(versions)-1) {
					t.Fatalf("seed %d: a coordinator at version %d of %v confirms: %t", seed, read[i], versions, file.ReadBy(state))
				}
			}
		}
		for range 60 {
			if i := r.IntN(4); i < len(read) {
				read[i] += r.IntN(len(versions) - read[i])
			} else {
				ids = ids.SymmetricDifference(sets.New(fmt.Sprint("server-", r.IntN(3))))
			}
			pass()
		}
		ids = sets.New[string]()
		for range 3 {
			pass()
			read = []int{len(versions) - 1, len(versions) - 1}
		}
		shuffletest.Expect(t, "the file at rest", configMap.Data[key], "mine\n")
	}
}
