package nodestate

var servicesAreas = []area{}
