package nodestate

import "github.com/nodeseal/nodeseal/api/v1alpha1"

var softwareAreas = []area{}

func (o *object) readSoftware(v1alpha1.Software) {}
