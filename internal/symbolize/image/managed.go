package image

import (
	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
)

// Metadata opens the tables of an assembly. Faults in reading them, and in reading At, stick to the file that it returns.
func (f *File) Metadata() (*metadata.Database, *paged.File) {
	const cliHeader, metadataField = 14, 8
	header := f.directory(cliHeader).At(metadataField)
	return metadata.ReadDatabase(f.file, f.At(header.U32()).Take(header.Size())), f.file
}
