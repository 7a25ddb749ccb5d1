package nodestate

import "github.com/nodeseal/nodeseal/api/v1alpha1"

var kubeadmAreas = []area{}

func (o *object) readKubeadm(v1alpha1.Kubeadm) {}
