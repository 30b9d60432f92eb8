"""The commands of `unlearn`, each as a library function."""
