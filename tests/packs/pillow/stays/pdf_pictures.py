import pypdf
from samples import digest, photo

photo().save("photo.pdf", creationDate=None, modDate=None)
writer = pypdf.PdfWriter(clone_from="photo.pdf")
writer.pages[0].rotate(90)
writer.write("turned.pdf")
print([digest(it.image) for it in pypdf.PdfReader("turned.pdf").pages[0].images])
