// Package kubernetes checks the manifests against Kubernetes' own API types, from which its
// schema is made. It is a module of its own, so that gorun does not depend on them.
package kubernetes

import (
	"os"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// decode parses each document of a manifest. An unknown field is an error.
func decode(manifest string) ([]runtime.Object, error) {
	scheme := runtime.NewScheme()

	builder := runtime.NewSchemeBuilder(core.AddToScheme, batch.AddToScheme, apps.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}

	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()

	var objects []runtime.Object

	for document := range strings.SplitSeq(manifest, "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return nil, err
		}

		objects = append(objects, object)
	}

	return objects, nil
}

func readManifest(t *testing.T) string {
	t.Helper()

	text, err := os.ReadFile("../../examples/kubernetes.yaml")
	if err != nil {
		t.Fatal(err)
	}

	return string(text)
}

// example is the objects of the example manifest.
type example struct {
	secret    *core.Secret
	service   *core.Service
	job       *batch.Job
	pod       core.PodSpec
	container core.Container
}

func loadExample(t *testing.T) example {
	t.Helper()

	objects, err := decode(readManifest(t))
	if err != nil {
		t.Fatal(err)
	}

	job := objects[2].(*batch.Job)

	return example{
		secret:    objects[0].(*core.Secret),
		service:   objects[1].(*core.Service),
		job:       job,
		pod:       job.Spec.Template.Spec,
		container: job.Spec.Template.Spec.Containers[0],
	}
}

func TestTheSchemaCheckNoticesMistakes(t *testing.T) {
	mistakes := map[string]string{
		"subdomain:":     "subDomain:",
		"completions: 2": "completions: two",
		"batch/v1":       "batch/v2",
		"mountPath:":     "mountpath:",
	}

	for right, wrong := range mistakes {
		if _, err := decode(strings.Replace(readManifest(t), right, wrong, 1)); err == nil {
			t.Errorf("the check misses %q", wrong)
		}
	}
}

func TestEachPodRunsOnceWithItsOwnIndex(t *testing.T) {
	e := loadExample(t)

	if mode := *e.job.Spec.CompletionMode; mode != batch.IndexedCompletion {
		t.Errorf("the completion mode is %s", mode)
	}

	if *e.job.Spec.Parallelism != *e.job.Spec.Completions {
		t.Error("the pods do not all run at once")
	}

	if e.pod.RestartPolicy != core.RestartPolicyNever {
		t.Errorf("the restart policy is %s", e.pod.RestartPolicy)
	}
}

func TestPodsCanFindPodZero(t *testing.T) {
	e := loadExample(t)

	if e.service.Spec.ClusterIP != core.ClusterIPNone {
		t.Error("the service is not headless")
	}

	if e.service.Spec.Selector["job-name"] != e.job.Name || e.pod.Subdomain != e.service.Name {
		t.Error("the service does not give the job's pods their names")
	}

	if flag := "--master-addr=" + e.job.Name + "-0." + e.service.Name; !slices.Contains(e.container.Command, flag) {
		t.Errorf("the command lacks %s", flag)
	}
}

func TestTheTokenComesFromTheSecret(t *testing.T) {
	e := loadExample(t)

	reference := e.container.Env[0].ValueFrom.SecretKeyRef
	if reference.Name != e.secret.Name || e.secret.StringData[reference.Key] == "" {
		t.Errorf("no secret %s has the key %s", reference.Name, reference.Key)
	}
}

// NCCL keeps buffers in /dev/shm for each rank, and 8 ranks outgrow a container's default of 64 MB.
func TestSharedMemoryIsAVolumeInMemory(t *testing.T) {
	e := loadExample(t)

	mounts := e.container.VolumeMounts

	mount := slices.IndexFunc(mounts, func(m core.VolumeMount) bool { return m.MountPath == "/dev/shm" })
	if mount < 0 {
		t.Fatal("nothing is mounted at /dev/shm")
	}

	volume := slices.IndexFunc(e.pod.Volumes, func(v core.Volume) bool { return v.Name == mounts[mount].Name })
	if volume < 0 {
		t.Fatalf("the pod has no volume %s", mounts[mount].Name)
	}

	emptyDir := e.pod.Volumes[volume].EmptyDir
	if emptyDir == nil || emptyDir.Medium != core.StorageMediumMemory {
		t.Fatal("the volume is not an emptyDir with medium: Memory")
	}

	if limit := emptyDir.SizeLimit; limit != nil && limit.Cmp(resource.MustParse("1Gi")) < 0 {
		t.Errorf("the volume is limited to %s", limit)
	}
}
