package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store/storetest"
)

// tableFacts are what a job has added to its table.
type tableFacts struct {
	versions   int
	hasNewData bool     // in some version
	orphans    []string // files and their folders, which no version names
}

var randomPart = regexp.MustCompile(`[0-9a-f-]{32,}|[A-Z2-7]{26}`)

// inspect keeps the table for LanceDB, unless it has one of the same shape: the
// same bytes under each new version, and the same kinds of file left over. It
// searches manifests for names, so as to share nothing with the code under test.
func (j *faultJob) inspect(image storetest.Image, finished bool) (facts tableFacts) {
	for name, data := range j.first {
		if now, ok := image[name]; name != hintFile && (!ok || now != data) {
			j.fatalf("%s, which is not ours, was changed", name)
		}
	}
	var manifests, others []string
	for _, name := range slices.Sorted(maps.Keys(image)) {
		if _, old := j.first[name]; old || !strings.Contains(strings.TrimSuffix(name, "/"), "/") {
			continue
		}
		if _, ok := lance.ManifestVersion(path.Base(name)); ok {
			manifests = append(manifests, name)
		} else {
			others = append(others, name)
		}
	}
	j.checkHint(image, manifests)
	shape := []string{fmt.Sprint(finished, manifests)}
	for _, name := range others {
		key := randomPart.FindString(name)
		if strings.HasPrefix(name, "_indices/") {
			id := uuid.MustParse(key)
			key = string(id[:])
		}
		users := slices.DeleteFunc(slices.Clone(manifests), func(m string) bool { return !strings.Contains(image[m], key) })
		kind, contents := randomPart.ReplaceAllString(name, "*"), image[name]
		switch {
		case len(users) == 0:
			facts.orphans = append(facts.orphans, name)
			if !finished && path.Dir(name) == lance.VersionsDir { // where Lance looks unasked
				shape = append(shape, kind)
			}
		case path.Ext(name) == ".sig" && fmt.Sprintf("%x", sha256.Sum256([]byte(contents))) != key,
			path.Ext(name) == ".txn" && (contents == "" || !strings.Contains(image[users[0]], contents)):
			j.fatalf("%v name %s, which is damaged", users, name)
		case path.Ext(name) == ".sig", path.Ext(name) == ".txn": // these hold random names
			shape = append(shape, fmt.Sprint(kind, users))
		default:
			facts.hasNewData = facts.hasNewData || strings.HasPrefix(name, "data/")
			shape = append(shape, fmt.Sprint(kind, users, contents))
		}
	}
	facts.versions = len(manifests)
	for _, m := range manifests {
		shape = append(shape, fmt.Sprint(m, strings.HasSuffix(image[m], "LANC")))
		// Lance reads a table that lacks these, so the judge would not notice.
		for _, found := range smallFiles.FindAllStringSubmatch(image[m], -1) {
			if !slices.ContainsFunc(slices.Collect(maps.Keys(image)), func(name string) bool { return strings.Contains(name, found[1]+found[2]) }) {
				j.fatalf("%s names %s, which is missing", m, found[0])
			}
		}
	}
	slices.Sort(shape)
	if key := strings.Join(shape, "\n"); !j.shapes[key] {
		j.shapes[key] = true
		j.keepForLanceDB(image, finished)
	}
	return facts
}

const hintFile = "_versions/latest_version_hint.json"

// checkHint wants no hint, or one that does not parse, or one for the newest version.
func (j *faultJob) checkHint(image storetest.Image, newManifests []string) {
	var hint struct{ Version uint64 }
	if json.Unmarshal([]byte(image[hintFile]), &hint) != nil {
		return
	}
	for _, name := range newManifests {
		if version, _ := lance.ManifestVersion(path.Base(name)); hint.Version < version {
			j.fatalf("the hint names version %d, but there is a version %d", hint.Version, version)
		}
	}
}

var smallFiles = regexp.MustCompile(`sidecar:([0-9a-f]{64})|([0-9a-f-]{36}\.txn)`)

func (j *faultJob) keepForLanceDB(image storetest.Image, finished bool) {
	kept := storetest.Image{"fault": j.fault, "t.lance/": ""}
	if finished {
		kept["finished"] = ""
	}
	for name, data := range image {
		kept["t.lance/"+name] = data
	}
	if err := kept.Restore(filepath.Join(j.home, fmt.Sprintf("case-%03d", len(j.shapes)))); err != nil {
		j.t.Fatal(err)
	}
}
