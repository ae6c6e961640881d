package ray

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
)

//go:embed driver.py
var driverSource []byte

// Job is what the driver reads.
type Job struct {
	// Binary is the path of our program on the nodes. If it is empty, they get a copy of this program.
	Binary string `json:"binary"`
	// StartSeconds is how long to wait for the first worker.
	StartSeconds float64 `json:"start_seconds"`
	// Header is the first line that a worker gets. A line for each task follows.
	Header string `json:"header"`
	Tasks  []Task `json:"tasks"`
}

// Task is one call of a worker.
type Task struct {
	Line string  `json:"line"`
	CPUs float64 `json:"cpus"`
	GPUs float64 `json:"gpus"`
}

// Submit starts a job, with labels for the dashboard. mayRun says that the job may
// have started in spite of an error.
func (c Client) Submit(ctx context.Context, id string, job Job, labels map[string]string) (mayRun bool, err error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return false, err
	}
	folder, err := c.upload(ctx, sha256.Sum256(append([]byte(id), encoded...)), func() (map[string][]byte, error) {
		return map[string][]byte{"lancekeeper_driver.py": driverSource, "job.json": encoded}, nil
	})
	if err != nil {
		return false, err
	}
	environment := map[string]any{"working_dir": folder}
	if job.Binary == "" {
		module, err := c.uploadProgram(ctx)
		if err != nil {
			return false, err
		}
		environment["py_modules"] = []string{module}
	}
	request, err := json.Marshal(map[string]any{
		// The driver is imported, so that Ray's workers import it too and keep its globals between tasks.
		"entrypoint":    `python -c "import lancekeeper_driver; lancekeeper_driver.main()"`,
		"submission_id": id, "runtime_env": environment, "metadata": labels,
	})
	if err != nil {
		return false, err
	}
	return true, c.call(ctx, http.MethodPost, "/api/jobs/", request, &struct{}{})
}

// openProgram opens the running executable, even if an upgrade has replaced its file.
func openProgram() (*os.File, error) {
	if f, err := os.Open("/proc/self/exe"); err == nil {
		return f, nil
	}
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

func copyProgram(to io.Writer) error {
	f, err := openProgram()
	if err == nil {
		defer func() { _ = f.Close() }() // read only
		_, err = io.Copy(to, f)
	}
	if err != nil {
		return fmt.Errorf("cannot read this program to send it to Ray; install it on the nodes and set ray.binary: %w", err)
	}
	return nil
}

var programDigest = sync.OnceValues(func() ([sha256.Size]byte, error) {
	hash := sha256.New()
	err := copyProgram(hash)
	return [sha256.Size]byte(hash.Sum(nil)), err
})

func (c Client) uploadProgram(ctx context.Context) (uri string, err error) {
	digest, err := programDigest()
	if err != nil {
		return "", err
	}
	return c.upload(ctx, digest, func() (map[string][]byte, error) {
		var program bytes.Buffer
		err := copyProgram(&program)
		return map[string][]byte{"lancekeeper_binary/__init__.py": nil, "lancekeeper_binary/lancekeeper": program.Bytes()}, err
	})
}

// upload gives the cluster a package, unless it has one with that digest.
func (c Client) upload(ctx context.Context, digest [sha256.Size]byte, contents func() (map[string][]byte, error)) (uri string, err error) {
	name := fmt.Sprintf("_ray_pkg_%x.zip", digest[:16])
	uri, path := "gcs://"+name, "/api/packages/gcs/"+name
	if err := c.call(ctx, http.MethodGet, path, nil, nil); !errors.Is(err, ErrUnknown) {
		return uri, err
	}
	files, err := contents()
	if err != nil {
		return "", err
	}
	archive, err := zipped(files)
	if err != nil {
		return "", err
	}
	return uri, c.call(ctx, http.MethodPut, path, archive, nil)
}

// zipped does not compress, which would take longer than sending does.
func zipped(files map[string][]byte) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, data := range files {
		f, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = f.Write(data)
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
