package kubernetes

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func readDeployFile(t *testing.T, name string) string {
	t.Helper()

	text, err := os.ReadFile("../../deploy/kubernetes/" + name)
	if err != nil {
		t.Fatal(err)
	}

	return string(text)
}

func loadDaemonSet(t *testing.T) (*apps.DaemonSet, core.Container) {
	t.Helper()

	objects, err := decode(readDeployFile(t, "metrics.yaml"))
	if err != nil {
		t.Fatal(err)
	}

	daemonSet := objects[0].(*apps.DaemonSet)

	return daemonSet, daemonSet.Spec.Template.Spec.Containers[0]
}

func selects(t *testing.T, selector *meta.LabelSelector, pod core.PodTemplateSpec) bool {
	parsed, err := meta.LabelSelectorAsSelector(selector)
	if err != nil {
		t.Fatal(err)
	}

	return !parsed.Empty() && parsed.Matches(labels.Set(pod.Labels))
}

func TestTheExporterCanBeScraped(t *testing.T) {
	daemonSet, container := loadDaemonSet(t)
	pod := daemonSet.Spec.Template
	port := container.Ports[0]

	if !selects(t, daemonSet.Spec.Selector, pod) {
		t.Error("the DaemonSet does not select its pods")
	}

	listens := slices.Contains(container.Command, fmt.Sprint("0.0.0.0:", port.ContainerPort))
	if !listens || pod.Annotations["prometheus.io/port"] != fmt.Sprint(port.ContainerPort) {
		t.Errorf("the command %q and the annotations %q must name port %d",
			container.Command, pod.Annotations, port.ContainerPort)
	}

	var monitor struct {
		Spec struct {
			Selector            meta.LabelSelector
			PodMetricsEndpoints []struct{ Port string }
		}
	}

	if err := yaml.Unmarshal([]byte(readDeployFile(t, "pod-monitor.yaml")), &monitor); err != nil {
		t.Fatal(err)
	}

	if !selects(t, &monitor.Spec.Selector, pod) || monitor.Spec.PodMetricsEndpoints[0].Port != port.Name {
		t.Errorf("the PodMonitor does not reach the exporter: %+v", monitor)
	}
}

func TestTheExporterSeesTheHostsNodeDirectory(t *testing.T) {
	daemonSet, container := loadDaemonSet(t)
	mount := container.VolumeMounts[0]
	volume := daemonSet.Spec.Template.Spec.Volumes[0]

	if mount.Name != volume.Name || mount.MountPath != "/tmp/vgpulock" || volume.HostPath.Path != mount.MountPath {
		t.Errorf("%+v is mounted as %+v", volume, mount)
	}
}

func TestAllFilesNameOneImage(t *testing.T) {
	var values struct {
		DevicePlugin struct {
			Image struct{ Registry, Repository, Tag string }
		}
	}

	if err := yaml.Unmarshal([]byte(readDeployFile(t, "hami-values.yaml")), &values); err != nil {
		t.Fatal(err)
	}

	image := values.DevicePlugin.Image
	name := image.Registry + "/" + image.Repository + ":" + image.Tag

	if _, container := loadDaemonSet(t); container.Image != name {
		t.Errorf("the exporter runs %s, and the device plugin %s", container.Image, name)
	}

	containerfile := readDeployFile(t, "Containerfile")
	if !strings.Contains(containerfile, "-t "+name) || !strings.Contains(containerfile, "HAMI_VERSION="+image.Tag) {
		t.Errorf("the Containerfile does not build %s", name)
	}
}
