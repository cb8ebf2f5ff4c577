// Package kubernetes checks the example manifest against Kubernetes' own API types, from which its
// schema is made. It is a module of its own, so that gorun does not depend on them.
package kubernetes

import (
	"os"
	"strings"
	"testing"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func decode(manifest string) (objects []runtime.Object, err error) {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(core.AddToScheme, batch.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(document), nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func TestTheManifestFitsTheSchemaAndItself(t *testing.T) {
	text, err := os.ReadFile("../../examples/kubernetes.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, mistake := range [][2]string{{"subdomain:", "subDomain:"}, {"completions: 2", "completions: two"}, {"batch/v1", "batch/v2"}} {
		if _, err := decode(strings.Replace(string(text), mistake[0], mistake[1], 1)); err == nil {
			t.Errorf("the check misses %q", mistake[1])
		}
	}
	objects, err := decode(string(text))
	if err != nil {
		t.Fatal(err)
	}
	secret, service, job := objects[0].(*core.Secret), objects[1].(*core.Service), objects[2].(*batch.Job)
	pod := job.Spec.Template.Spec
	command, token := strings.Join(pod.Containers[0].Command, " "), pod.Containers[0].Env[0].ValueFrom.SecretKeyRef
	for what, holds := range map[string]bool{
		"the job is indexed":         *job.Spec.CompletionMode == batch.IndexedCompletion && *job.Spec.Parallelism == *job.Spec.Completions,
		"its pods are not restarted": pod.RestartPolicy == core.RestartPolicyNever,
		"the service names pod 0":    pod.Subdomain == service.Name && service.Spec.ClusterIP == core.ClusterIPNone && service.Spec.Selector["job-name"] == job.Name,
		"gorun is told that name":    strings.Contains(command, "--master-addr="+job.Name+"-0."+service.Name),
		"the secret has the token":   token.Name == secret.Name && secret.StringData[token.Key] != "",
	} {
		if !holds {
			t.Error("not true: " + what)
		}
	}
}
