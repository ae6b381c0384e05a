package site

// Network is how other machines reach the controller.
type Network struct{}

func readNetwork(t *table) Network {
	defer t.close()
	return Network{}
}
