package nodestate

import "github.com/nodeseal/nodeseal/api/v1alpha1"

var systemAreas = []area{}

func (o *object) readSystem(v1alpha1.System) {}
